// tokenizer.json's normalizers and pre-tokenizers, as steps.
#include <algorithm>

#include "base/error.h"
#include "formats/printable.h"
#include "tokenizer/import_parts.h"
#include "tokenizer/regex.h"
#include "tokenizer/rules.h"
#include "tokenizer/unicode.h"

namespace khipu {
namespace {

using enum Action;

[[noreturn]] void refuse(const JsonItem& item) {
  fail("{}: '{}' is not supported; use a GGUF file of this model", item.place(), printable(item.text()));
}

std::vector<uint8_t> decode_base64(const JsonItem& item) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::vector<uint8_t> bytes;
  uint32_t pending = 0;
  int pending_bits = 0;
  const std::string_view text = item.text_or("");
  for (const char digit : text.substr(0, text.find('='))) {
    const size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) fail("{}: expected base64; the file is damaged", item.place());
    pending = pending << 6 | value;
    pending_bits += 6;
    if (pending_bits >= 8) bytes.push_back(pending >> (pending_bits -= 8));
  }
  return bytes;
}

std::string read_pattern(const JsonItem& item) {
  if (item["String"]) return literal_pattern(item["String"].text());
  const std::string_view pattern = item["Regex"].text();
  try {
    const Regex compiled(pattern);
  } catch (const Error& error) {
    fail("{}: {}", item.place(), error.what());
  }
  return std::string(pattern);
}

// `inverted` swaps the matches and the text between them.
Action read_behavior(const JsonItem& item, bool inverted) {
  const std::string_view behavior = item.text_or("Isolated");
  if (behavior == "Isolated") return kIsolate;
  if (behavior == "Removed") return inverted ? kKeep : kRemove;
  if (behavior == "Contiguous") return kIsolateRuns;
  if (inverted) fail("{}: '{}' is not supported together with invert", item.place(), printable(behavior));
  if (behavior == "MergedWithPrevious") return kJoinPrevious;
  if (behavior == "MergedWithNext") return kJoinNext;
  refuse(item);
}

void add_normalizer(const JsonItem& item, ImportedSteps& imported) {
  if (!item) return;
  Steps& steps = imported.steps;
  const std::string_view type = item["type"].text();
  for (const auto& [name, action] :
       {std::pair("NFC", kNfc), std::pair("NFD", kNfd), std::pair("NFKC", kNfkc), std::pair("NFKD", kNfkd),
        std::pair("Lowercase", kLowercase), std::pair("ByteLevel", kByteLevel)}) {
    if (type == name) return steps.push_back({action});
  }
  if (type == "Sequence") {
    for (const JsonItem& part : item["normalizers"].list()) add_normalizer(part, imported);
  } else if (type == "Replace") {
    steps.push_back({kReplace, read_pattern(item["pattern"]), std::string(item["content"].text())});
  } else if (type == "Prepend") {
    steps.push_back({kPrepend, "", std::string(item["prepend"].text())});
  } else if (type == "StripAccents") {
    steps.push_back({kReplace, R"(\p{M}+)"});
  } else if (type == "Strip") {
    if (item["strip_left"].flag_or(true)) steps.push_back({kReplace, R"(\A\s+)"});
    if (item["strip_right"].flag_or(true)) steps.push_back({kReplace, R"((?<!\s)\s++\z)"});
  } else if (type == "BertNormalizer") {
    const bool lowercase = item["lowercase"].flag_or(true);
    append_steps(bert_normalizer({.clean = item["clean_text"].flag_or(true),
                                  .split_chinese = item["handle_chinese_chars"].flag_or(true),
                                  .strip_accents = item["strip_accents"].flag_or(lowercase),
                                  .lowercase = lowercase}),
                 steps);
  } else if (type == "Precompiled" && imported.charsmap.empty()) {
    imported.charsmap = decode_base64(item["precompiled_charsmap"]);
    if (!imported.charsmap.empty()) steps.push_back({kCharsmap});
  } else {
    refuse(item["type"]);
  }
}

void add_metaspace(const JsonItem& item, Steps& steps) {
  const std::string mark(kSpaceMark);
  if (item["replacement"].text() != mark) refuse(item["replacement"]);
  steps.push_back(mark_spaces());
  const std::string_view scheme = item["prepend_scheme"].text_or("always");
  if (scheme != "always" && scheme != "first" && scheme != "never") refuse(item["prepend_scheme"]);
  if (scheme != "never" && item["add_prefix_space"].flag_or(true)) {
    steps.push_back({scheme == "first" ? kPrefixFirst : kPrefix, "", mark});
  }
  if (item["split"].flag_or(true)) steps.push_back({kJoinNext, mark});
}

void add_pre_tokenizer(const JsonItem& item, Steps& steps) {
  if (!item) return;
  const std::string_view type = item["type"].text();
  if (type == "Sequence") {
    for (const JsonItem& part : item["pretokenizers"].list()) add_pre_tokenizer(part, steps);
  } else if (type == "ByteLevel") {
    if (item["add_prefix_space"].flag_or(true)) steps.push_back({kPrefix, "", " "});
    if (item["use_regex"].flag_or(true)) steps.push_back(split_as_gpt2());
    steps.push_back({kByteLevel});
  } else if (type == "Split") {
    const Step step = {read_behavior(item["behavior"], item["invert"].flag_or(false)), read_pattern(item["pattern"])};
    // Gemma splits at spaces, having just replaced them all.
    const bool idle =
        step.pattern == " " && step.action != kKeep && !steps.empty() && same_steps({steps.back()}, {mark_spaces()});
    if (!idle) steps.push_back(step);
  } else if (type == "Digits") {
    steps.push_back({kIsolate, item["individual_digits"].flag_or(false) ? R"(\p{N})" : R"(\p{N}+)"});
  } else if (type == "Punctuation") {
    steps.push_back(split_at_punctuation(read_behavior(item["behavior"], false)));
  } else if (type == "Metaspace") {
    add_metaspace(item, steps);
  } else if (type == "WhitespaceSplit") {
    steps.push_back(split_at_white_space());
  } else if (type == "Whitespace") {
    steps.push_back({kKeep, R"([\w\u200c\u200d]+|[^\w\u200c\u200d\s]+)"});
  } else if (type == "CharDelimiterSplit") {
    steps.push_back({kRemove, literal_pattern(item["delimiter"].text())});
  } else if (type == "BertPreTokenizer") {
    append_steps(bert_splitter(), steps);
  } else {
    refuse(item["type"]);
  }
}

}  // namespace

ImportedSteps import_steps(const JsonItem& tokenizer) {
  ImportedSteps imported;
  add_normalizer(tokenizer["normalizer"], imported);
  add_pre_tokenizer(tokenizer["pre_tokenizer"], imported.steps);
  return imported;
}

}  // namespace khipu
