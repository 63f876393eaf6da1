// The names are llama.cpp's. The patterns are the model publishers', spelled as in their tokenizer.json, which is how
// an import recognises them.
#include "tokenizer/rules.h"

#include <fmt/core.h>

#include "tokenizer/unicode.h"

namespace khipu {
namespace {

using enum Action;

std::string any_of(std::initializer_list<std::string_view> alternatives) {
  std::string pattern;
  for (const std::string_view alternative : alternatives)
    pattern.append(pattern.empty() ? "" : "|").append(alternative);
  return pattern;
}

// The alternatives that most patterns are put together from.
constexpr std::string_view kContraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
constexpr std::string_view kLead = R"([^\r\n\p{L}\p{N}]?)";
constexpr std::string_view kWord = R"([^\r\n\p{L}\p{N}]?\p{L}+)";
constexpr std::string_view kDigit = R"(\p{N})";
constexpr std::string_view kDigits = R"(\p{N}+)";
constexpr std::string_view kThreeDigits = R"(\p{N}{1,3})";
constexpr std::string_view kSymbols = R"( ?[^\s\p{L}\p{N}]+[\r\n]*)";
constexpr std::string_view kSymbolsAndSlashes = R"( ?[^\s\p{L}\p{N}]+[\r\n/]*)";
constexpr std::string_view kNewlines = R"(\s*[\r\n]+)";
constexpr std::string_view kSpaces = R"(\s+(?!\S)|\s+)";

constexpr std::string_view kGpt2 = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::string_view kBloom = R"( ?[^(\s|[.,!?…。，、।۔،])]+)";
constexpr std::string_view kLines = R"([^\n]+|[\n]+)";
constexpr std::string_view kHanAndKana = R"([\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+)";
constexpr std::string_view kDeepSeekScripts = R"([\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+)";
constexpr std::string_view kDeepSeekWords =
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)";
constexpr std::string_view kDeepSeekSymbols = R"( ?[\p{P}\p{S}]+[\r\n]*)";
constexpr std::string_view kDeepSeekLetters =
    R"(\s?[A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af\u0370-\u0373)"
    R"(\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f)"
    R"(\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77)"
    R"(\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d)"
    R"(\u1f80-\u1fb4\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4)"
    R"(\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d\u212f-\u2134\u2139)"
    R"(\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d)"
    R"(\ua680-\ua69b\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a)"
    R"(\uff41-\uff5a\x{10400}-\x{1044f}\x{104b0}-\x{104d3}\x{104d8}-\x{104fb}\x{10c80}-\x{10cb2}\x{10cc0}-\x{10cf2})"
    R"(\x{118a0}-\x{118df}\x{1e900}-\x{1e943}]+)";
constexpr std::string_view kYoutuScripts =
    R"([\uac00-\ud7a3\u3131-\u318e]+|[！…“”‘’—：；，\u3001-\u303f\ufe30-\ufe4f]+|[\u3105-\u312f]+)";
constexpr std::string_view kAfmoeScripts =
    R"([\u4e00-\u9fff\u3400-\u4dbf\uf900-\ufaff\u3040-\u309f\u30a0-\u30ff\uff65-\uff9f\u2f00-\u2fdf\u0e40-\u0e7f)"
    R"(\u0e80-\u0eff\u1780-\u17ff\u1000-\u109f\uaa60-\uaa7f\ua9e0-\ua9ff\uac00-\ud7af\u1100-\u11ff]+)";

// Words that end where small letters give way to capitals.
std::string cased_words(bool contractions, std::string_view upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])",
                        std::string_view lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])") {
  const std::string ending = contractions ? fmt::format("{}?", kContraction) : "";
  return fmt::format("{0}{1}*{2}+{3}|{0}{1}+{2}*{3}", kLead, upper, lower, ending);
}

// Parts of patterns that are slow as published, each with its linear twin.
struct Twins {
  std::string_view published;
  std::string_view linear;
};

// Groups of three, counted from the right. Only a run's first group needs to look ahead.
constexpr Twins kThousands = {R"(\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N})))",
                              R"((?<=\p{N})\p{N}{3}|\p{N}{1,3}(?=(?:\p{N}{3})*+(?!\p{N})))"};
constexpr Twins kThousandsEndingAWord = {R"(\d{1,3}(?=(?:\d{3})*\b))",
                                         R"(\G(?<=\d)\d{3}|(?<!\d)\d{1,3}(?=(?:\d{3})*+(?!\w)))"};
// The published form is an empty match before each group; its twin matches the group, which then starts a word.
constexpr Twins kBeforeThousands = {R"((?=(\d{3})+(?!\d)))",
                                    R"(\G(?<=\d)\d{3}|(?<!\d)\d{0,2}\K\d{3}(?=(?:\d{3})*+(?!\d)))"};
constexpr Twins kTrailingSpaces = {R"(\s+$)", R"((?:\G|(?<!\s))\s+$)"};
// Within a run of spaces, an earlier try has shown that no newline follows.
constexpr Twins kNewlinesThenSpaceBlocks = {R"(\s*[\r\n]+|\s{512}(?!\S))", R"((?<![^\S\r\n])\s*[\r\n]+|\s{512}(?!\S))"};
// A repeated group takes stack for each repeat, unless it is possessive.
constexpr Twins kPhrase = {R"((?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+)", R"(\p{L}[\p{L}\p{M}]*+(?: \p{L}[\p{L}\p{M}]*+)*+)"};
constexpr Twins kJoinedLetters = {R"((?:\p{L}|\p{M}|\u200C|\u200D)+)", R"([\p{L}\p{M}\u200C\u200D]+)"};

Step isolate(std::string_view pattern) { return {kIsolate, std::string(pattern)}; }

Steps byte_level(std::initializer_list<std::string_view> patterns) {
  Steps steps;
  for (const std::string_view pattern : patterns) steps.push_back(isolate(pattern));
  steps.push_back({kByteLevel});
  return steps;
}

Steps after(const Step& first, Steps steps) {
  steps.insert(steps.begin(), first);
  return steps;
}

std::vector<Rule> make_rules() {
  constexpr unsigned kWhole = Rule::kWholeWords;
  constexpr unsigned kBos = Rule::kAddsBos;
  const std::string ending = any_of({kNewlines, kSpaces});
  const std::string llama3 = any_of({kContraction, kWord, kThreeDigits, kSymbols, ending});
  const std::string qwen2 = any_of({kContraction, kWord, kDigit, kSymbols, ending});
  const std::string gpt4o = any_of({cased_words(true), kThreeDigits, kSymbolsAndSlashes, ending});
  const std::string tekken = any_of({cased_words(false), kDigit, kSymbolsAndSlashes, ending});
  const std::string deepseek3 = any_of({kDeepSeekWords, kDeepSeekSymbols, ending});
  // Kimi's letters leave out Han. PCRE2 cannot intersect classes, so these list the categories that are not wanted.
  const std::string kimi_words = cased_words(true, R"([^\p{Ll}\p{N}\p{P}\p{S}\p{Z}\p{C}\p{Han}])",  //
                                             R"([^\p{Lu}\p{Lt}\p{N}\p{P}\p{S}\p{Z}\p{C}\p{Han}])");
  const std::string raon_letters = R"((?:(?![\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff])\p{L}\p{M}*+)++)";
  const std::string mark(kSpaceMark);
  const Step nfc = {kNfc};

  std::vector<Rule> rules;
  const auto add = [&](std::string_view names, const Steps& steps, unsigned flags = 0) {
    rules.push_back({names, steps, flags});
  };
  add("gpt-2 phi-2 jina-es jina-de gigachat jina-v2-es jina-v2-de a.x-4.0 mellum jina-v1-en jina-v2-code roberta-bpe "
      "exaone4 jais trillion granite-docling",
      byte_level({kGpt2}));
  add("olmo mpt modern-bert", after(nfc, byte_level({kGpt2})));
  add("smollm starcoder refact codeshell exaone minerva-7b mellum2", byte_level({kDigit, kGpt2}));
  add("command-r", after(nfc, byte_level({kDigit, kGpt2})));
  add("default", byte_level({R"([\p{P}$+<=>^~|]+)", kGpt2, kDigits, "[0-9][0-9][0-9]"}));
  add("falcon", byte_level({R"([\p{P}$+<=>^~|`]+)", kGpt2, "[0-9][0-9][0-9]"}));
  add("chameleon",
      byte_level({"<sentinel:[0-9]+>", "(IMGIMG)((A|B|C|D|E|F|G|H|I){1,4})Z", R"(([\t\n]|    |  ))", kDigit,
                  split_at_punctuation(kIsolate).pattern, kGpt2}),
      kBos);
  add("bloom poro-chat gpt3-finnish", byte_level({kBloom}));
  add("viking", byte_level({kBloom, kDigit}));

  add("llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2 jina-v5-nano", byte_level({llama3}), kWhole | kBos);
  add("glm4 glm5", byte_level({llama3}), kWhole);
  add("dbrx smaug-bpe chatglm-bpe", byte_level({llama3}));
  add("jais-2", byte_level({any_of({kContraction, kWord, kThreeDigits, kSymbols, kNewlinesThenSpaceBlocks.published,
                                    R"(\s{256}(?!\S)|\s{128}(?!\S)|\s{64}(?!\S)|\s{32}(?!\S)|\s{16}(?!\S))",
                                    R"(\s{8}(?!\S)|\s{4}(?!\S)|\s{1,2}(?!\S)|\s{1})"})}));
  add("k2-horizon", byte_level({any_of({kContraction, fmt::format("{}{}", kLead, kJoinedLetters.published),
                                        kThreeDigits, kSymbols, ending})}));
  add("minicpm5", byte_level({kThreeDigits, any_of({kContraction, kWord, kDigits, kSymbols, ending})}), kWhole);

  add("qwen2 deepseek-r1-qwen f2llmv2", after(nfc, byte_level({qwen2})));
  add("stablelm2 hunyuan solar-open grok-2 kormo megrez domyn-edge", byte_level({qwen2}));
  add("qwen35", after(nfc, byte_level({any_of({kContraction, R"([^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+)", kDigit,
                                               R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)", ending})})));
  add("laguna", byte_level({kLines, qwen2}));
  add("ufakzeka", byte_level({any_of({kWord, kDigit, kSymbols, ending})}));
  add("seed-coder", byte_level({any_of({kContraction, kWord, R"(\p{N}{1}| ?[^\s\p{L}\p{N}\r\n]+)", ending})}));
  add("bailingmoe bailingmoe2 llada-moe",
      byte_level({any_of({R"('(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+)", kDigit,
                          R"( ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n])", kSpaces})}));
  add("exaone-moe", byte_level({any_of({kContraction, fmt::format("{}{}", kLead, kPhrase.published), kDigit,
                                        R"( ?[^\s\p{L}\p{N}]+[\r\n/]?|\s*[\r\n])", kSpaces})}));

  add("gpt-4o llama4 kanana2 talkie minimax-m2", byte_level({gpt4o}));
  add("granite-embed-multi-97m inkling2", byte_level({gpt4o}), kWhole);
  add("tiny_aya cohere2moe", byte_level({kThousandsEndingAWord.published, gpt4o}));
  add("tekken pixtral", byte_level({tekken}), kWhole | kBos);
  add("nemotron-3.5-embed", after({kReplace, R"((?<=[\[<])\u200c)"}, byte_level({tekken})), kWhole | kBos);
  add("tekken-num3",
      byte_level({any_of({cased_words(false), kThousands.published, R"(\p{N}{1,2})", kSymbolsAndSlashes, ending})}),
      kWhole | kBos);
  add("kimi-k2", byte_level({any_of({R"([\p{Han}]+)", kimi_words, kThreeDigits, kSymbols, ending})}));
  add("youtu",
      byte_level(
          {any_of({kYoutuScripts, kHanAndKana}), any_of({cased_words(true), kDigit, kSymbolsAndSlashes, ending})}),
      kWhole);
  add("flint", byte_level({kThreeDigits, kHanAndKana, any_of({cased_words(true), kDeepSeekSymbols, ending})}));

  add("deepseek-llm", byte_level({R"([\r\n])", kDeepSeekLetters, R"(\s?[!-/:-~！-／：-～‘-‟\u3000-。]+)",
                                  kTrailingSpaces.published, kDeepSeekScripts, kDigits}));
  add("deepseek-coder", byte_level({R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", kDeepSeekScripts, kDigit}));
  add("deepseek-v3 hunyuan-dense joyai-llm hy_v4", byte_level({kThreeDigits, kHanAndKana, deepseek3}));
  add("spark2_5",
      byte_level({kThreeDigits, kHanAndKana, any_of({kDeepSeekWords, R"( ?[\p{P}\p{S}]+|[\r\n])", kSpaces}), kDigit}));
  add("afmoe", byte_level({kThousands.published, kAfmoeScripts, deepseek3}));

  // Tokens of these may span several words.
  add("superbpe", byte_level({kDigits, kBeforeThousands.published}));
  add("zonos3", byte_level({any_of({kThreeDigits, R"( ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S))"})}));
  add("raon", after(nfc, byte_level({any_of({fmt::format(" ?{}| ?{}(?: {})*+", kHanAndKana, raon_letters, raon_letters),
                                             kThousands.published, kSymbolsAndSlashes, ending})})));

  // These merge characters rather than bytes.
  add("gemma4 granite-embed-multi-311m", {mark_spaces(), isolate(kLines)}, Rule::kWholeNewlines | Rule::kForcesBos);
  add("sarvam-moe domyn-small", {mark_spaces(), isolate(kLines)});
  add("mmbert", {mark_spaces(), isolate(kLines), {kReplace, R"(\A(?=[^\n▁]))", mark}, {kJoinNext, mark}},
      Rule::kWholeNewlines);
  add("whitespace", {split_at_white_space()});
  add("soprano",
      {{kLowercase}, {kReplace, R"(\s+)", " "}, isolate(kDigit), isolate(R"(\s+|[\p{L}\p{N}_]+|[^\p{L}\p{N}_\s]+)")});
  return rules;
}

}  // namespace

std::span<const Rule> all_rules() {
  static const std::vector<Rule> rules = make_rules();
  return rules;
}

const Rule* find_rule(std::string_view name) {
  if (name.find(' ') != std::string_view::npos) return nullptr;
  const std::string wanted = fmt::format(" {} ", name);
  for (const Rule& rule : all_rules()) {
    if (fmt::format(" {} ", rule.names).find(wanted) != std::string::npos) return &rule;
  }
  return nullptr;
}

Step linear_form(const Step& step) {
  // A twin is known to be right only in the patterns above.
  bool known = false;
  for (const Rule& rule : all_rules()) {
    for (const Step& other : rule.steps) known |= other.pattern == step.pattern && other.action == step.action;
  }
  if (!known) return step;
  if (step.pattern == kBeforeThousands.published) return {kJoinNext, std::string(kBeforeThousands.linear)};
  Step linear = step;
  for (const Twins& twins :
       {kThousands, kThousandsEndingAWord, kTrailingSpaces, kNewlinesThenSpaceBlocks, kPhrase, kJoinedLetters}) {
    const size_t at = linear.pattern.find(twins.published);
    if (at != std::string::npos) linear.pattern.replace(at, twins.published.size(), twins.linear);
  }
  return linear;
}

Step split_as_gpt2() { return isolate(kGpt2); }

}  // namespace khipu
