"""What each `tokenizer.ggml.pre` stands for, in the terms of the `tokenizers` package.

The patterns are the publishers' own, with none of the rewriting that khipu does for PCRE2 or for speed.
"""

import unicodedata
from dataclasses import dataclass, field

from tokenizers import Regex, normalizers, pre_tokenizers

ENGLISH = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
BLANKS = r"\s*[\r\n]+|\s+(?!\S)|\s+"
SIGNS = r" ?[^\s\p{L}\p{N}]+[\r\n]*"
SIGNS_SLASH = r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
THOUSANDS = r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))"
CJK = "\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff"
OLD_CJK = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
BLOOM = r" ?[^(\s|[.,!?…。，、।۔،])]+"
DEEPSEEK_WORDS = r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
DEEPSEEK3 = rf"{DEEPSEEK_WORDS}| ?[\p{{P}}\p{{S}}]+[\r\n]*|{BLANKS}"
RAON_WORD = rf"(?:(?:(?![{CJK}])\p{{L}})\p{{M}}*)+"
AFMOE_SCRIPTS = (
    "[\u4e00-\u9fff\u3400-\u4dbf\uf900-\ufaff\u3040-\u309f\u30a0-\u30ff\uff65-\uff9f\u2f00-\u2fdf\u0e40-\u0e7f"
    "\u0e80-\u0eff\u1780-\u17ff\u1000-\u109f\uaa60-\uaa7f\ua9e0-\ua9ff\uac00-\ud7af\u1100-\u11ff]+"
)
# DeepSeek lists the letters that have case, but for Georgian's and those of mathematics.
CASED_LETTERS = "".join(
    chr(code)
    for code in (*range(0x530), *range(0x531, 0x557), *range(0x1E00, 0x2C7C), *range(0xFB00, 0xFF5B))
    if unicodedata.category(chr(code)) in ("Lu", "Ll", "Lt")
)


def plain(digits=r"\p{N}{1,3}", letters=r"\p{L}+", signs=SIGNS, blanks=BLANKS):
    return f"{ENGLISH}|{LEAD}{letters}|{digits}|{signs}|{blanks}"


def cased(ending=f"{ENGLISH}?", but=""):
    upper, lower = rf"[\p{{Lu}}\p{{Lt}}\p{{Lm}}\p{{Lo}}\p{{M}}{but}]", rf"[\p{{Ll}}\p{{Lm}}\p{{Lo}}\p{{M}}{but}]"
    return f"{LEAD}{upper}*{lower}+{ending}|{LEAD}{upper}+{lower}*{ending}"


def either(*alternatives):
    return "|".join(alternatives)


ONE, THREE = r"\p{N}", r"\p{N}{1,3}"
GPT4O = either(cased(), THREE, SIGNS_SLASH, BLANKS)
TEKKEN = either(cased(""), ONE, SIGNS_SLASH, BLANKS)
SPACE_BLOCKS = [rf"\s{{{count}}}(?!\S)" for count in (512, 256, 128, 64, 32, 16, 8, 4, "1,2")]
LINES = r"[^\n]+|[\n]+"


@dataclass
class Rule:
    splits: list  # patterns, or pre-tokenizers
    normalize: list = field(default_factory=list)
    whole_words: bool = False
    adds_bos: bool = False
    byte_level: bool = True

    def apply_to(self, tokenizer):
        stages = [pre_tokenizers.Split(Regex(s), "isolated") if isinstance(s, str) else s for s in self.splits]
        if self.byte_level:
            stages.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False))
        tokenizer.normalizer = normalizers.Sequence(self.normalize)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(stages)
        tokenizer.model.ignore_merges = self.whole_words
        return tokenizer


NFC = [normalizers.NFC()]
MARKS = [normalizers.Replace(" ", "▁")]
GROUPS = {
    "gpt-2 phi-2 jina-es jina-de gigachat jina-v2-es jina-v2-de a.x-4.0 mellum jina-v1-en jina-v2-code roberta-bpe "
    "exaone4 jais trillion granite-docling": Rule([GPT2]),
    "olmo mpt modern-bert": Rule([GPT2], NFC),
    "smollm starcoder refact codeshell exaone minerva-7b mellum2": Rule([pre_tokenizers.Digits(True), GPT2]),
    "command-r": Rule([pre_tokenizers.Digits(True), GPT2], NFC),
    "default": Rule([r"[\p{P}\$\+<=>\^~\|]+", GPT2, r"\p{N}+", "[0-9][0-9][0-9]"]),
    "falcon": Rule([pre_tokenizers.Punctuation("contiguous"), GPT2, "[0-9][0-9][0-9]"]),
    "chameleon": Rule(
        ["<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", "[\t\n]|    |  ", ONE, pre_tokenizers.Punctuation(), GPT2],
        adds_bos=True,
    ),
    "bloom poro-chat gpt3-finnish": Rule([BLOOM]),
    "viking": Rule([BLOOM, ONE]),
    "llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2 jina-v5-nano": Rule(
        [plain()], whole_words=True, adds_bos=True
    ),
    "glm4 glm5": Rule([plain()], whole_words=True),
    "dbrx smaug-bpe chatglm-bpe": Rule([plain()]),
    "jais-2": Rule([plain(blanks=either(r"\s*[\r\n]+", *SPACE_BLOCKS, r"\s{1}"))]),
    "k2-horizon": Rule([plain(letters=r"(?:\p{L}|\p{M}|\u200C|\u200D)+")]),
    "minicpm5": Rule([THREE, plain(r"\p{N}+")], whole_words=True),
    "qwen2 deepseek-r1-qwen f2llmv2": Rule([plain(ONE)], NFC),
    "stablelm2 hunyuan solar-open grok-2 kormo megrez domyn-edge": Rule([plain(ONE)]),
    "qwen35": Rule([plain(ONE, r"[\p{L}\p{M}]+", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*")], NFC),
    "laguna": Rule([LINES, plain(ONE)]),
    "ufakzeka": Rule([plain(ONE).removeprefix(f"{ENGLISH}|")]),
    "seed-coder": Rule([plain(r"\p{N}{1}", signs=r" ?[^\s\p{L}\p{N}\r\n]+")]),
    "bailingmoe bailingmoe2 llada-moe": Rule(
        [r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"]
    ),
    "exaone-moe": Rule(
        [plain(ONE, r"(?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+", r" ?[^\s\p{L}\p{N}]+[\r\n/]?", r"\s*[\r\n]|\s+(?!\S)|\s+")]
    ),
    "gpt-4o llama4 kanana2 talkie minimax-m2": Rule([GPT4O]),
    "granite-embed-multi-97m inkling2": Rule([GPT4O], whole_words=True),
    "tiny_aya cohere2moe": Rule([r"\d{1,3}(?=(?:\d{3})*\b)", GPT4O]),
    "tekken pixtral": Rule([TEKKEN], whole_words=True, adds_bos=True),
    "nemotron-3.5-embed": Rule(
        [TEKKEN], [normalizers.Replace(f"{sign}\u200c", sign) for sign in "[<"], whole_words=True, adds_bos=True
    ),
    "tekken-num3": Rule(
        [either(cased(""), THOUSANDS, r"\p{N}{1,2}", SIGNS_SLASH, BLANKS)], whole_words=True, adds_bos=True
    ),
    "kimi-k2": Rule([either(r"[\p{Han}]+", cased(but=r"&&[^\p{Han}]"), THREE, SIGNS, BLANKS)]),
    "youtu": Rule(
        [f"[가-힣ㄱ-ㆎ]+|[！…“”‘’—：；，、-〿︰-﹏]+|[ㄅ-ㄯ]+|[{CJK}]+", either(cased(), ONE, SIGNS_SLASH, BLANKS)],
        whole_words=True,
    ),
    "flint": Rule([THREE, f"[{CJK}]+", either(cased(), r" ?[\p{P}\p{S}]+[\r\n]*", BLANKS)]),
    "deepseek-llm": Rule(
        ["[\r\n]", rf"\s?[{CASED_LETTERS}]+", "\\s?[!-/:-~！-／：-～‘-‟\u3000-。]+", r"\s+$", OLD_CJK, r"\p{N}+"]
    ),
    "deepseek-coder": Rule(["[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", OLD_CJK, ONE]),
    "deepseek-v3 hunyuan-dense joyai-llm hy_v4": Rule([THREE, f"[{CJK}]+", DEEPSEEK3]),
    "spark2_5": Rule([THREE, f"[{CJK}]+", either(DEEPSEEK_WORDS, r" ?[\p{P}\p{S}]+|[\r\n]|\s+(?!\S)|\s+"), ONE]),
    "afmoe": Rule([THOUSANDS, AFMOE_SCRIPTS, DEEPSEEK3]),
    "superbpe": Rule([r"\p{N}+", r"(?=(\d{3})+(?!\d))"]),
    "zonos3": Rule([r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S)"]),
    "raon": Rule([either(f" ?[{CJK}]+", f" ?{RAON_WORD}(?: {RAON_WORD})*", THOUSANDS, SIGNS_SLASH, BLANKS)], NFC),
    "gemma4 granite-embed-multi-311m": Rule([LINES], MARKS, adds_bos=True, byte_level=False),
    "sarvam-moe domyn-small": Rule([LINES], MARKS, byte_level=False),
    "mmbert": Rule([pre_tokenizers.Metaspace()], byte_level=False),
    "whitespace": Rule([pre_tokenizers.WhitespaceSplit()], byte_level=False),
    "soprano": Rule(
        [ONE, r"\s+|[\p{L}\p{N}_]+|[^\p{L}\p{N}_\s]+"],
        [normalizers.Lowercase(), normalizers.Replace(Regex(r"\s+"), " ")],
        byte_level=False,
    ),
}
RULES = {name: rule for names, rule in GROUPS.items() for name in names.split()}
