#include "tokenizer/splitter.h"

#include <algorithm>

#include "base/error.h"
#include "tokenizer/rules.h"
#include "tokenizer/unicode.h"

namespace khipu {

// Steps from a file could double the text again and again. Real ones grow it 13 times at most, on U+FDFA.
constexpr size_t kMaxGrowth = 32;

Splitter::Splitter(const Steps& steps, Charsmap charsmap) : charsmap_(std::move(charsmap)) {
  for (const Step& step : steps) {
    stages_.push_back({step.action, std::nullopt, step.text});
    if (!splits(step.action) && step.action != Action::kReplace) continue;
    const Step linear = linear_form(step);
    stages_.back().action = linear.action;
    stages_.back().regex.emplace(linear.pattern);
  }
}

Splitter::Pass::Pass(const Splitter& splitter, size_t input_size, Sink sink)
    : splitter_(splitter),
      sink_(std::move(sink)),
      outputs_(splitter.stages_.size()),
      bytes_seen_(splitter.stages_.size() + 1),
      max_bytes_(std::min<size_t>(kMaxGrowth * (input_size + 64), INT32_MAX)) {}

void Splitter::Pass::split(std::string_view bytes, bool first) {
  escaped_.clear();
  append_escaped(bytes, escaped_);
  run(0, escaped_, first);
}

void Splitter::Pass::check_growth(size_t bytes) const {
  if (bytes > max_bytes_) fail("the tokenizer's steps make this text grow past the limit of {} bytes", max_bytes_);
}

void Splitter::Pass::run(size_t stage, std::string_view text, bool first) {
  if (text.empty()) return;
  check_growth(bytes_seen_[stage] += text.size());
  if (stage == splitter_.stages_.size()) {
    sink_(text);
  } else if (splits(splitter_.stages_[stage].action)) {
    cut(stage, text, first);
  } else {
    run(stage + 1, rewrite(stage, text, first), first);
  }
}

template <class Visit>
void Splitter::Pass::for_each_match(size_t stage, std::string_view text, const Visit& visit) {
  const Regex& regex = *splitter_.stages_[stage].regex;
  for (size_t from = 0; from < text.size();) {
    const std::optional<TextRange> match = regex.find(text, from, scratch_);
    if (!match) break;
    visit(*match);
    from = match->end;
    if (match->begin == match->end && from < text.size()) from += first_character(text.substr(from)).size;
  }
}

void Splitter::Pass::cut(size_t stage, std::string_view text, bool first) {
  using enum Action;
  const Action action = splitter_.stages_[stage].action;
  size_t start = 0;  // of the word being built
  size_t last_end = 0;
  const auto end_word = [&](size_t end, bool wanted = true) {
    if (wanted) run(stage + 1, text.substr(start, end - start), first && start == 0);
    start = end;
  };
  for_each_match(stage, text, [&](TextRange match) {
    if (action == kJoinNext) {
      end_word(match.begin);
    } else if (action == kJoinPrevious) {
      end_word(match.end);
    } else if (action != kIsolateRuns) {
      end_word(match.begin, action != kKeep);
      end_word(match.end, action != kRemove);
    } else if (match.begin != last_end) {
      end_word(last_end);
      end_word(match.begin);
    }
    last_end = match.end;
  });
  if (action == kIsolateRuns) end_word(last_end);
  end_word(text.size(), action != kKeep);
}

std::string_view Splitter::Pass::rewrite(size_t stage, std::string_view text, bool first) {
  using enum Action;
  const Stage& step = splitter_.stages_[stage];
  std::string& output = outputs_[stage];
  output.clear();
  if (step.action == kByteLevel) {
    append_byte_level(text, output);
  } else if (step.action == kReplace) {
    size_t copied = 0;
    for_each_match(stage, text, [&](TextRange match) {
      output.append(text, copied, match.begin - copied).append(step.text);
      copied = match.end;
      check_growth(output.size());
    });
    output.append(text, copied);
  } else if (prefixes(step.action)) {
    if (step.action != kPrepend && text.starts_with(step.text)) return text;
    if (step.action == kPrefixFirst && !first) return text;
    output.append(step.text).append(text);
  } else if (step.action == kLowercase) {
    append_lowercase(text, output);
  } else if (step.action == kCharsmap) {
    splitter_.charsmap_.append_mapped(text, output);
  } else {
    append_normalized(text,
                      {.composed = step.action == kNfc || step.action == kNfkc,
                       .compatibility = step.action == kNfkc || step.action == kNfkd},
                      output);
  }
  return output;
}

}  // namespace khipu
