#include "tokenizer/steps.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/printable.h"
#include "tokenizer/regex.h"
#include "tokenizer/unicode.h"

namespace khipu {
namespace {

// In the order of Action. Files hold these names.
constexpr std::array<std::string_view, 17> kActionNames = {
    "isolate",      "isolate_runs", "remove", "keep", "join_previous", "join_next", "replace",  "prepend",   "prefix",
    "prefix_first", "nfc",          "nfd",    "nfkc", "nfkd",          "lowercase", "charsmap", "byte_level"};

constexpr size_t kMaxSteps = 64;
constexpr size_t kMaxPatternBytes = 64 * 1024;
constexpr size_t kMaxStepTextBytes = 64;

}  // namespace

bool same_steps(const Steps& left, const Steps& right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(), [](const Step& one, const Step& other) {
    return one.action == other.action && one.text == other.text &&
           (one.pattern == other.pattern || translate_pattern(one.pattern) == translate_pattern(other.pattern));
  });
}

bool has_step(const Steps& steps, Action action) {
  return std::any_of(steps.begin(), steps.end(), [=](const Step& step) { return step.action == action; });
}

void append_steps(const Steps& more, Steps& steps) { steps.insert(steps.end(), more.begin(), more.end()); }

std::vector<std::string> steps_to_strings(const Steps& steps) {
  std::vector<std::string> strings;
  for (const Step& step : steps) {
    strings.emplace_back(kActionNames[static_cast<size_t>(step.action)]);
    strings.push_back(step.pattern);
    strings.push_back(step.text);
  }
  return strings;
}

Steps steps_from_strings(std::span<const std::string_view> strings) {
  if (strings.size() % 3 != 0) fail("expected three strings for each step, found {} in all", strings.size());
  if (strings.size() / 3 > kMaxSteps) fail("{} steps are over the limit of {}", strings.size() / 3, kMaxSteps);
  Steps steps;
  for (; !strings.empty(); strings = strings.subspan(3)) {
    const auto* name = std::find(kActionNames.begin(), kActionNames.end(), strings[0]);
    if (name == kActionNames.end()) fail("the step '{}' is not supported", printable(strings[0]));
    if (strings[1].size() > kMaxPatternBytes) fail("a pattern is over the limit of {} bytes", kMaxPatternBytes);
    if (strings[2].size() > kMaxStepTextBytes || !is_valid_utf8(strings[2])) {
      fail("a step's text must be UTF-8 of at most {} bytes, found '{}'", kMaxStepTextBytes, printable(strings[2]));
    }
    steps.push_back(
        {static_cast<Action>(name - kActionNames.begin()), std::string(strings[1]), std::string(strings[2])});
  }
  return steps;
}

Step mark_spaces() { return {Action::kReplace, " ", std::string(kSpaceMark)}; }

Step split_at_white_space() { return {Action::kRemove, R"(\s+)"}; }

// Punctuation takes in all of ASCII's symbols.
Step split_at_punctuation(Action action) { return {action, R"([\p{P}!-/:-@\[-`{-~])"}; }

Steps bert_normalizer(const BertOptions& options) {
  Steps steps;
  if (options.clean) {
    steps.push_back({Action::kReplace, R"([\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffd\p{Cf}\p{Co}]+)"});
    steps.push_back({Action::kReplace, R"((?! )\s)", " "});
  }
  if (options.split_chinese) {
    steps.push_back({Action::kIsolate,
                     R"([\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\x{20000}-\x{2a6df}\x{2a700}-\x{2b81f})"
                     R"(\x{2b920}-\x{2ceaf}\x{2f800}-\x{2fa1f}])"});
  }
  if (options.strip_accents) append_steps({{Action::kNfd}, {Action::kReplace, R"(\p{Mn}+)"}}, steps);
  if (options.lowercase) steps.push_back({Action::kLowercase});
  return steps;
}

Steps bert_splitter() { return {split_at_white_space(), split_at_punctuation(Action::kIsolate)}; }

}  // namespace khipu
