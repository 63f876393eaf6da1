"""`khipu tokenize` gives the ids that the `tokenizers` package gives, on vocabularies trained here."""

import functools
import json
import random
import re
import struct

import gguf
import pytest
from conftest import ROOT
from tokenizer_rules import GROUPS, RULES
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

FRAGMENTS = [
    *["the", "cord", "Knots", "HTTPServer", "camelCase", "don't", "WE'LL", "I'M", "'re", "a_b", "x", "IMGIMGABZ"],
    *["7", "42", "123", "2024", "1234567", "3.14", "٣٤٥٦", "²", "½", "Ⅻ", "<sentinel:12>"],
    *[" ", " ", " ", " ", "  ", "     ", " " * 21, "\t", "\n", "\n\n", "\r\n", " \n", "\x0b", "\x1c", "\x85", "\xa0"],
    *["\u180e", "\u2028", "\u3000", "\u200c", "[\u200c", "\u200d", "\ufeff", "\ufffd", "\0", "\x7f", "▁", "\U0010ffff"],
    *[".", ",", "!?", "...", "(", ")", "|", "/", "//", "`", "$", "+=", "^~", "#", "##", '"', "\\", "—", "…", "€", "©"],
    *["é", "e\u0301", "\u0301\u0323", "Ångström", "\u212b", "İ", "ß", "ǅ", "ʰ", "ΟΔΟΣ", "Привет", "ﬁ", "Ａｂ", "㎏"],
    *["中文", "字", "々", "。", "，", "！", "ひらがな", "カー", "ｶﾞ", "한국어", "\u1112\u1161", "ㄅ", "\uf900", "𠀀"],
    *["हिन्दी", "।", "ไทย", "ខ្មែរ", "مرحبا", "،", "🦙", "👩\u200d🔬", "🇵🇪"],
]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
UNSEEN = " ж𓀀ж x"


def mixture(seed, count, extra=()):
    return "".join(random.Random(seed).choices([*FRAGMENTS, *extra], k=count))


TEXT = mixture(0, 4000) + " 1234567x 12345²1234 1234_ " + " " * 600 + "end  "
RULE_TEXT = TEXT + " Orphan."


def train(model, trainer, normalizer=None, pre_tokenizer=None, text=TEXT):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.train_from_iterator([text[at : at + 60] for at in range(0, len(text), 60)], trainer)
    return tokenizer


@functools.cache
def trained_bpe(alphabet):
    """Trained with no splitting, so that its merges run across every place where a rule might cut."""
    trainer = trainers.BpeTrainer(vocab_size=5000, show_progress=False, special_tokens=["<unk>", "<s>", "</s>"])
    if alphabet == "bytes":
        trainer.initial_alphabet = pre_tokenizers.ByteLevel.alphabet()
        tokenizer = train(models.BPE(), trainer, None, pre_tokenizers.ByteLevel(False, use_regex=False))
    else:
        tokenizer = train(models.BPE(), trainer, normalizers.Replace(" ", "▁"))
    saved = json.loads(tokenizer.to_str())
    vocabulary = saved["model"]["vocab"]
    # No merge makes the first of these, so only a rule that looks up whole words finds it.
    for token in ["ĠOrphan"] if alphabet == "bytes" else BYTE_TOKENS:
        vocabulary[token] = len(vocabulary)
    saved["model"] |= {"byte_fallback": alphabet != "bytes", "unk_token": "<unk>", "fuse_unk": True}
    return json.dumps(saved)


def bpe(alphabet="bytes"):
    return Tokenizer.from_str(trained_bpe(alphabet))


def write_gguf(path, keys):
    writer = gguf.GGUFWriter(path, "any")
    for key, value in keys.items():
        if value is not None:
            writer.add_key_value(f"tokenizer.ggml.{key}", value, gguf.GGUFValueType.get_type(value))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@functools.cache
def bpe_keys(alphabet="bytes"):
    model = json.loads(trained_bpe(alphabet))["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    return {
        "model": "gpt2",
        "tokens": tokens,
        "token_type": [2, 3, 3] + [6 if token in BYTE_TOKENS else 1 for token in tokens[3:]],
        "merges": [" ".join(pair) for pair in model["merges"]],
        "bos_token_id": 1,
        "eos_token_id": 2,
    }


def ids(khipu, model, text, *flags):
    data = text.encode() if isinstance(text, str) else text
    return json.loads(khipu("tokenize", "-m", model, "--stdin", "--ids", *flags, input=data, text=False).stdout)


def checkpoint(folder, tokenizer, **files):
    (folder / "tokenizer.json").write_text(tokenizer if isinstance(tokenizer, str) else tokenizer.to_str())
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def assert_agrees(khipu, model, tokenizer, extra=()):
    for text in [TEXT + UNSEEN, " " + mixture(1, 1500, extra), "".join(extra) + "the cord", ""]:
        assert ids(khipu, model, text) == tokenizer.encode(text).ids


@pytest.fixture(scope="module")
def file_with_rule(tmp_path_factory):
    """Writing a vocabulary is slow, so each is written once, and only the name of the rule is exchanged."""
    folder = tmp_path_factory.mktemp("rules")

    def stored(text):
        return struct.pack("<Q", len(text)) + text.encode()

    @functools.cache
    def template(alphabet):
        return write_gguf(folder / alphabet, bpe_keys(alphabet) | {"pre": "the name"}).read_bytes()

    def make(name):
        alphabet = "bytes" if RULES[name].byte_level else "characters"
        (folder / "model.gguf").write_bytes(template(alphabet).replace(stored("the name"), stored(name)))
        return folder / "model.gguf", RULES[name].apply_to(bpe(alphabet))

    return make


def test_every_rule_of_the_table_has_a_reference():
    source = (ROOT / "src/tokenizer/rules.cpp").read_text()
    listed = re.findall(r'^  add\(((?:"[^"]*"\s*)+),', source, re.MULTILINE)
    assert sorted(" ".join(listed).replace('"', "").split()) == sorted(RULES)


def test_the_text_tells_all_rules_apart():
    rules = [rule for rule in GROUPS.values() if rule.byte_level]
    results = {(rule.adds_bos, *rule.apply_to(bpe()).encode(RULE_TEXT).ids) for rule in rules}
    assert len(results) == len(rules) - 1  # bailingmoe spells the rule of stablelm2 in another way


@pytest.mark.parametrize("name", RULES)
def test_named_rule(khipu, file_with_rule, name):
    model, reference = file_with_rule(name)
    text = RULE_TEXT
    if name == "mmbert":  # its newlines are added tokens, which this vocabulary lacks
        text = text.replace("\n", "")
    elif RULES[name] is RULES["gemma4"]:  # it looks up a run of newlines whole
        text = re.sub("\n{3,}", "\n", text)
    assert ids(khipu, model, text) == [1] * RULES[name].adds_bos + reference.encode(text).ids


def split(pattern, behavior, invert=False):
    return pre_tokenizers.Split(Regex(pattern), behavior, invert)


BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
PIPELINES = {
    "gpt2": ([], [pre_tokenizers.ByteLevel(add_prefix_space=False)]),
    "prefix space": ([], [pre_tokenizers.Digits(), pre_tokenizers.ByteLevel(add_prefix_space=True)]),
    "splits after the bytes": ([], [pre_tokenizers.ByteLevel(False), pre_tokenizers.Digits(True)]),
    "inverted": ([], [split(RULES["gpt-4o"].splits[0], "removed", True), BYTES]),
    "removed": ([], [split(r"\p{Han}|\d", "removed"), pre_tokenizers.CharDelimiterSplit("."), BYTES]),
    "with previous": ([], [split(r"[\s.]", "merged_with_previous"), BYTES]),
    "with next": ([], [split(r"\W", "merged_with_next"), BYTES]),
    "contiguous": ([], [split(r"[\w]", "contiguous"), BYTES]),
    "word boundaries": ([], [split(r"\b", "isolated"), BYTES]),
    "whitespace": ([], [pre_tokenizers.Whitespace(), BYTES]),
    "nfkc": ([normalizers.NFKC(), normalizers.Strip()], [pre_tokenizers.WhitespaceSplit(), BYTES]),
    "nfd": ([normalizers.NFD(), normalizers.StripAccents(), normalizers.Lowercase()], [BYTES]),
    "nfkd": ([normalizers.NFKD(), normalizers.Replace("...", "…"), normalizers.Prepend("x")], [BYTES]),
}


@pytest.mark.parametrize("case", PIPELINES)
def test_imports_byte_level_pipelines(khipu, tmp_path, case):
    tokenizer = bpe()
    tokenizer.normalizer = normalizers.Sequence(PIPELINES[case][0])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(PIPELINES[case][1])
    assert_agrees(khipu, checkpoint(tmp_path, tokenizer), tokenizer, ["<s>", "</s>"])


@pytest.mark.parametrize("name", ["gpt-2", "smollm", "llama-bpe", "qwen2", "tekken", "bloom", "deepseek-v3"])
def test_import_recognises_published_rules(khipu, tmp_path, name):
    run = khipu("tokenize", "-m", checkpoint(tmp_path, RULES[name].apply_to(bpe())), "-p", "x")
    assert "has no name" not in run.stderr


SPACE_HANDLING = {
    "llama 2": (normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]), None),
    "mistral": (None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False)),
    "always": (None, pre_tokenizers.Metaspace(prepend_scheme="always")),
    "gemma": (normalizers.Replace(" ", "▁"), pre_tokenizers.Split(" ", "merged_with_previous")),
}


@pytest.mark.parametrize(("case", "added"), [*((case, []) for case in SPACE_HANDLING), ("gemma", ["<|tool_response>"])])
def test_imports_sentencepiece_style_bpe(khipu, tmp_path, case, added):
    tokenizer = bpe("characters")
    tokenizer.add_special_tokens(added)
    tokenizer.normalizer, tokenizer.pre_tokenizer = SPACE_HANDLING[case]
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    assert_agrees(khipu, checkpoint(tmp_path, tokenizer), tokenizer, ["</s>", *added])


def test_sentencepiece_joins_by_score(khipu, tmp_path):
    """The reference has a merge for every way to cut a token in two, as transformers' converter makes them."""
    keys = bpe_keys("characters")
    place = {token: i for i, token in enumerate(keys["tokens"])}
    halves = [(token[:cut], token[cut:]) for token in keys["tokens"][3:-256] for cut in range(1, len(token))]
    merges = [pair for pair in halves if pair[0] in place and pair[1] in place]
    reference = Tokenizer(models.BPE(place, merges, byte_fallback=True))
    reference.normalizer = SPACE_HANDLING["llama 2"][0]
    changes = {"model": "llama", "merges": None, "scores": [-float(i) for i in place.values()]}
    text = re.sub("[ ▁]+", " ", mixture(2, 3000)) + UNSEEN  # within a run, the two break ties differently
    assert ids(khipu, write_gguf(tmp_path / "m.gguf", keys | changes), text) == [1, *reference.encode(text).ids]


@pytest.mark.parametrize(("lowercase", "strip_accents"), [(True, None), (False, None), (True, False)])
def test_imports_wordpiece(khipu, tmp_path, lowercase, strip_accents):
    tokenizer = train(
        models.WordPiece(unk_token="[UNK]"),
        trainers.WordPieceTrainer(vocab_size=900, show_progress=False, special_tokens=["[UNK]", "[CLS]", "[SEP]"]),
        normalizers.BertNormalizer(lowercase=lowercase, strip_accents=strip_accents),
        pre_tokenizers.BertPreTokenizer(),
        TEXT.replace("▁", ""),  # GGUF cannot tell "##▁x" from "x"
    )
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    assert_agrees(khipu, checkpoint(tmp_path, tokenizer), tokenizer, ["[SEP]", " " + "x" * 100 + " ", "x" * 101])


def charsmap(replacements):
    """A Darts trie in which every node has a block of 256 units to itself."""
    blocks, units, texts = {b"": 256}, {0: 256 << 10}, b""
    for key, replacement in replacements.items():
        path = key.encode()
        for size in range(1, len(path) + 1):
            block = blocks.setdefault(path[:size], 256 * (len(blocks) + 1))
            at = blocks[path[: size - 1]] ^ path[size - 1]
            units[at] = units.get(at, 0) | (at ^ block) << 10 | (size == len(path)) << 8 | path[size - 1]
        units[blocks[path]] = 1 << 31 | len(texts)
        texts += replacement.encode() + b"\0"
    count = 256 * (len(blocks) + 1)
    return struct.pack(f"<{count + 1}I", 4 * count, *(units.get(at, 0) for at in range(count))) + texts


@pytest.mark.parametrize("squeeze", [True, False])
def test_imports_unigram(khipu, tmp_path, squeeze):
    table = charsmap({"ﬁ": "fi", "e\u0301": "é", "Ａ": "A", "\xa0": " ", "\r": " ", "\n": " ", "\x7f": ""})
    tokenizer = train(
        models.Unigram(),
        trainers.UnigramTrainer(
            vocab_size=400, show_progress=False, special_tokens=["</s>", "<unk>"], unk_token="<unk>"
        ),
        normalizers.Precompiled(table),
        pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit()] * squeeze + [pre_tokenizers.Metaspace()]),
    )
    # Scores that both 32 and 64 bits hold, and that leave few ties.
    saved, chance = json.loads(tokenizer.to_str()), random.Random(3)
    saved["model"]["vocab"] = [
        [token, -chance.randrange(1 << 18, 1 << 20) / 65536] for token, _ in saved["model"]["vocab"]
    ]
    tokenizer = Tokenizer.from_str(json.dumps(saved))
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 0)])
    assert_agrees(khipu, checkpoint(tmp_path, tokenizer), tokenizer, ["</s>"])


def test_imports_added_tokens(khipu, tmp_path):
    tokenizer = RULES["gpt-2"].apply_to(bpe())
    marks = [f"<|mark_{i}|>" for i in range(900)]
    tokenizer.add_special_tokens([*marks, AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True)])
    words = ["quipu", "<think>", "<think>!", "k>z"]
    tokenizer.add_tokens([AddedToken(word, single_word=word == "quipu", normalized=False) for word in words])
    extra = [*marks[::100], "<|mark_", "<left>", "<right>", "quipu", " quipu ", "<think>", "<think>z"] * 3
    assert_agrees(khipu, checkpoint(tmp_path, tokenizer), tokenizer, extra)
    tokenizer.encode_special_tokens = True
    text = "<|mark_1|><think> <left>"
    assert ids(khipu, tmp_path, text, "--no-parse-special") == tokenizer.encode(text).ids


def test_imports_old_and_hand_saved_files(khipu, tmp_path):
    tokenizer = RULES["gpt-2"].apply_to(bpe())
    saved = json.loads(tokenizer.to_str())
    del saved["model"]["type"]
    saved["model"]["merges"] = bpe_keys()["merges"]
    text = "\ufeff" + json.dumps(saved, indent=1).replace("\n", "\r\n")
    assert_agrees(khipu, checkpoint(tmp_path, text), tokenizer)


def test_prints_pieces_and_the_count(khipu, tmp_path):
    keys = {"model": "llama", "tokens": ["<unk>", "<s>", "</s>", "▁", "a", "▁a", "<0x0A>", "<0xFF>"]}
    model = write_gguf(tmp_path / "m.gguf", keys | {"token_type": [2, 3, 3, 1, 1, 1, 6, 6]})
    (tmp_path / "text").write_bytes(b"a\n\xff</s>")
    assert khipu("tokenize", "-m", model, "-f", tmp_path / "text", "--show-count").stdout.splitlines() == [
        "     1 -> '<s>'",
        "     5 -> ' a'",
        "     6 -> '\\n'",
        "     7 -> '\\xff'",
        "     2 -> '</s>'",
        "Total number of tokens: 5",
    ]
    assert khipu("tokenize", "-m", model, "-p", "", "--ids", "--no-bos").stdout == "[]\n"
    assert khipu("tokenize", "-m", model, "-p", r"a\n", "--ids").stdout == "[1, 5, 6]\n"
    assert khipu("tokenize", "-m", model, "-p", r"a\n", "--ids", "--no-escape").stdout == "[1, 5, 0]\n"
    assert "-p TEXT, -f FILE or --stdin" in khipu.error("tokenize", "-m", model)
    assert "absent.txt" in khipu.error("tokenize", "-m", model, "-f", "absent.txt")
