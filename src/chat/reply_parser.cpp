#include "chat/reply_parser.h"

#include <algorithm>
#include <utility>

#include "chat/call_reader.h"
#include "chat/literals.h"

namespace khipu {
namespace {

using enum ReplyPhase;
constexpr size_t kNowhere = std::string::npos;

constexpr std::string_view kHeaderEnd = "<|message|>";
constexpr std::string_view kMessageEnd = "<|end|>";
constexpr size_t kLongestHeader = 400;
// Each failure may have read to the end of the text.
constexpr int kMaxFailedCalls = 32;

// Where the marker starts, or where it may be starting at the text's end. The text's size if neither.
size_t find_start(std::string_view text, std::string_view marker) {
  size_t start = text.find(marker);
  if (start != kNowhere) return start;
  start = text.size() - std::min(text.size(), marker.size());
  while (!marker.starts_with(text.substr(start))) ++start;
  return start;
}

}  // namespace

ReplyParser::ReplyParser(ReplyFormat format, ReplyPhase phase)
    : format_(std::move(format)),
      phase_(format_.reasoning_open.empty() ? kAnswer : phase),
      after_marker_(phase_ == kReasoning) {
  if (format_.calls && !format_.has_channels) triggers_ = format_.calls->triggers();
}

void ReplyParser::emit(size_t bytes) {
  const size_t first = after_marker_ ? std::min(held_.find_first_not_of(kBlanks), bytes) : 0;
  if (first < bytes) {
    using enum ReplyPart::Kind;
    parts_.push_back({phase_ == ReplyPhase::kReasoning ? kReasoning : kAnswer, held_.substr(first, bytes - first)});
    after_marker_ = false;
    has_answer_ |= phase_ != ReplyPhase::kReasoning;
  }
  held_.erase(0, bytes);
}

void ReplyParser::enter(ReplyPhase phase, size_t marker_bytes) {
  held_.erase(0, marker_bytes);
  phase_ = phase;
  after_marker_ = true;
}

bool ReplyParser::read_opening() {
  const size_t first = std::min(held_.find_first_not_of(kBlanks), held_.size());
  const std::string_view text = std::string_view(held_).substr(first);
  if (text.starts_with(format_.reasoning_open)) {
    enter(kReasoning, first + format_.reasoning_open.size());
  } else if (!format_.reasoning_open.starts_with(text)) {
    phase_ = kAnswer;
  }
  return phase_ != kOpening;
}

// Such as "<|start|>assistant<|channel|>commentary to=functions.NAME <|constrain|>json<|message|>".
bool ReplyParser::read_header() {
  const size_t end = std::string_view(held_).substr(0, kLongestHeader).find(kHeaderEnd);
  if (end == kNowhere) {
    if (held_.size() >= kLongestHeader) phase_ = kAnswer;
    return phase_ == kAnswer;
  }
  const std::string header = held_.substr(0, end);
  const size_t recipient = format_.calls ? header.find(format_.calls->call_open) : kNowhere;
  if (!format_.calls || recipient == kNowhere) {
    enter(header.find("analysis") == kNowhere ? kAnswer : kReasoning, end + kHeaderEnd.size());
    return true;
  }
  held_.replace(0, end, header.substr(recipient, header.find_first_of(" <", recipient) - recipient));
  phase_ = kCalls;
  return true;
}

bool ReplyParser::read_text() {
  const bool reasons = phase_ == kReasoning;
  const size_t first = held_.find_first_not_of(kBlanks);
  if (format_.calls && format_.calls->triggers().empty() && !reasons && !has_answer_) {
    if (first == kNowhere) return false;
    if (held_[first] == '{') phase_ = kCalls;
    if (phase_ == kCalls) return true;
  }
  std::vector<std::string_view> markers = triggers_;
  if (reasons || format_.has_channels) markers.push_back(format_.has_channels ? kMessageEnd : format_.reasoning_close);
  size_t end = held_.size();
  for (const std::string_view marker : markers) end = std::min(end, find_start(held_, marker));
  const size_t shown = markers.empty() ? end : std::string_view(held_).substr(0, end).find_last_not_of(kBlanks) + 1;
  emit(shown);
  end -= shown;
  const auto found =
      std::ranges::find_if(markers, [&](std::string_view one) { return held_.compare(end, one.size(), one) == 0; });
  if (found == markers.end()) return false;
  if (static_cast<size_t>(found - markers.begin()) < triggers_.size()) {
    calls_in_reasoning_ = reasons;
    searched_ = 0;
    phase_ = kCalls;
  } else {
    enter(format_.has_channels ? kOpening : kAnswer, end + found->size());
  }
  return true;
}

// A call may end the reasoning. But if the reasoning ends later, the call was only being thought of.
bool ReplyParser::find_end_of_reasoning() {
  if (!calls_in_reasoning_) return false;
  const std::string& close = format_.reasoning_close;
  const size_t end = held_.find(close, searched_);
  searched_ = held_.size() - std::min(held_.size(), close.size());
  if (end == kNowhere) return false;
  calls_in_reasoning_ = false;
  phase_ = kReasoning;
  emit(std::string_view(held_).substr(0, end).find_last_not_of(kBlanks) + 1);
  enter(kAnswer, held_.find(close) + close.size());
  return true;
}

std::vector<ReplyPart> ReplyParser::push(std::string_view text) {
  held_ += text;
  while (phase_ == kOpening ? (format_.has_channels ? read_header() : read_opening())
         : phase_ == kCalls ? find_end_of_reasoning()
                            : read_text()) {
  }
  return std::exchange(parts_, {});
}

void ReplyParser::read_calls() {
  if (!format_.calls) return;
  phase_ = calls_in_reasoning_ ? kReasoning : kAnswer;
  for (int failures = 0; !held_.empty() && failures < kMaxFailedCalls;) {
    std::string_view rest = held_;
    std::vector<ToolCall> calls = take_calls(rest, *format_.calls, format_.tools);
    for (ToolCall& call : calls) {
      parts_.push_back({ReplyPart::Kind::kCall, std::move(call.arguments), std::move(call.name), std::move(call.id)});
    }
    if (!calls.empty()) {
      enter(kAnswer, held_.size() - rest.size());
      continue;
    }
    ++failures;
    size_t next = held_.size();
    for (const std::string_view trigger : triggers_) {
      next = std::min(next, held_.find(trigger, std::min(held_.find_first_not_of(kBlanks), held_.size()) + 1));
    }
    emit(next);
  }
}

std::vector<ReplyPart> ReplyParser::finish() {
  if (phase_ == kCalls) read_calls();
  // A header that was cut short is no text.
  if (phase_ != kOpening || !format_.has_channels || !held_.starts_with("<|")) emit(held_.size());
  return std::exchange(parts_, {});
}

}  // namespace khipu
