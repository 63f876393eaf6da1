#include <algorithm>

#include "base/log.h"
#include "engine/reply_grammar.h"
#include "formats/printable.h"
#include "jinja/json.h"

namespace khipu {
namespace {

constexpr size_t kMaxKept = 256;
constexpr size_t kMaxWarnings = 20;
constexpr size_t kLongestWarning = 400;

// All that a grammar is made from.
std::string key_of(const ReplyFormat& format, ReplyPhase phase, const std::optional<AnswerRule>& rule) {
  std::string key = fmt::format("{}{}{}", static_cast<int>(phase), format.needs_call, format.may_reason);
  const auto add = [&](std::string_view text) { key.append(std::to_string(text.size()) + ':').append(text); };
  for (const std::string_view marker : format.markers()) add(marker);
  if (const std::optional<CallFormat>& calls = format.calls) {
    // The rest of a format goes with its markers.
    add(fmt::format("{}{}{}{}", static_cast<int>(calls->body), calls->listed, calls->single, calls->arguments_key));
    add(to_json(format.tools).bytes());
  }
  if (rule) add(fmt::format("{}{}:{}", rule->is_schema, rule->name, rule->text));
  return key;
}

void cut_and_log(std::vector<std::string>& warnings) {
  if (const size_t count = warnings.size(); count > kMaxWarnings) {
    warnings.resize(kMaxWarnings);
    warnings.push_back(fmt::format("{} more keywords are not enforced", count - kMaxWarnings));
  }
  for (const std::string& warning : warnings) log_warning("{}", printable(warning, kLongestWarning));
}

}  // namespace

std::shared_ptr<const ReplyGrammar> ReplyGrammars::find(const ReplyFormat& format, ReplyPhase phase,
                                                        const std::optional<AnswerRule>& rule) {
  if (!format.calls && !rule) return nullptr;
  std::string key = key_of(format, phase, rule);
  std::unique_lock lock(mutex_);
  if (const auto known = std::ranges::find(kept_, key, &Kept::key); known != kept_.end()) {
    kept_.splice(kept_.begin(), kept_, known);
    return known->compiled;
  }
  lock.unlock();
  auto compiled = std::make_shared<ReplyGrammar>(compile_reply(format, phase, rule, vocabulary_.tokenizer()));
  cut_and_log(compiled->warnings);
  const size_t bytes = key.size() + compiled->grammar->bytes();

  lock.lock();
  kept_.push_front({std::move(key), compiled, bytes});
  auto end = std::next(kept_.begin());
  for (size_t total = bytes, count = 1; end != kept_.end() && count < kMaxKept && (total += end->bytes) <= limit_;) {
    ++count;
    ++end;
  }
  kept_.erase(end, kept_.end());
  return compiled;
}

}  // namespace khipu
