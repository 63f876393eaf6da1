#include "chat/reply_parser.h"

#include <algorithm>
#include <utility>

#include "chat/call_reader.h"
#include "chat/scanner.h"
#include "tokenizer/unicode.h"

namespace khipu {
namespace {

using enum ReplyPhase;
constexpr size_t kNowhere = std::string::npos;

constexpr std::string_view kHeaderEnd = "<|message|>";
constexpr std::string_view kMessageEnd = "<|end|>";
constexpr size_t kLongestHeader = 400;
// Each failure may have read to the end of the text.
constexpr int kMaxFailedCalls = 32;
// Calls are read from their start each time, so they must have grown by this share of their length first.
constexpr size_t kGrowthShare = 64;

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
    if (held_[first] == (format_.calls->listed ? '[' : '{')) phase_ = kCalls;
    if (phase_ == kCalls) return true;
  }
  std::vector<std::string_view> markers(triggers_.begin(), triggers_.end());
  if (format_.has_channels) {
    markers.push_back(kMessageEnd);
  } else if (reasons) {
    markers.push_back(format_.reasoning_close);
  } else {
    markers.insert(markers.end(), {format_.answer_open, format_.answer_close});
    std::erase(markers, "");
  }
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
    phase_ = kCalls;
  } else {
    enter(format_.has_channels ? kOpening : kAnswer, end + found->size());
  }
  return true;
}

// A call may end the reasoning. But if the reasoning ends later, the call was only being thought of.
bool ReplyParser::find_end_of_reasoning() {
  const std::string& close = format_.reasoning_close;
  const size_t end = held_.find(close, searched_);
  searched_ = held_.size() - std::min(held_.size(), close.size());
  if (end == kNowhere) return false;
  calls_in_reasoning_ = false;
  searched_ = 0;
  phase_ = kReasoning;
  emit(std::string_view(held_).substr(0, end).find_last_not_of(kBlanks) + 1);
  enter(kAnswer, held_.find(close) + close.size());
  return true;
}

bool ReplyParser::read_some_calls() {
  if (!format_.calls || (!is_finished_ && held_.size() <= searched_ + searched_ / kGrowthShare)) return false;
  CallsRead read = read_calls(held_, *format_.calls, format_.tools);
  // Nothing of these has been passed on, and no grammar has kept them sound.
  if (calls_in_reasoning_ && !read.calls.empty() && !read.calls.back().is_whole) read.calls.clear();
  given_.resize(read.calls.size());
  for (int index = 0; index < std::ssize(read.calls); ++index) {
    const ToolCall& call = read.calls[index];
    const size_t given = std::exchange(given_[index], call.arguments.size());
    if (given == call.arguments.size()) continue;
    parts_.push_back({ReplyPart::Kind::kCall, call.arguments.substr(given), given == 0 ? call.name : "",
                      given == 0 ? call.id : "", calls_ + index, call.is_whole});
  }
  searched_ = held_.size();
  if (read.is_starved && !is_finished_) return false;

  searched_ = 0;
  calls_ += static_cast<int>(std::exchange(given_, {}).size());
  phase_ = std::exchange(calls_in_reasoning_, false) ? kReasoning : kAnswer;
  if (!read.calls.empty()) {
    enter(kAnswer, read.bytes);
    return true;
  }
  // With its first sign gone, the marker is text.
  const size_t first = held_.find_first_not_of(kBlanks);
  emit(first + first_character(std::string_view(held_).substr(first)).size);
  if (++failures_ == kMaxFailedCalls) {
    triggers_.clear();
    format_.calls.reset();
  }
  return true;
}

void ReplyParser::read_all() {
  const auto read_on = [this] {
    if (phase_ == kOpening) return format_.has_channels ? read_header() : read_opening();
    if (phase_ != kCalls) return read_text();
    return calls_in_reasoning_ ? find_end_of_reasoning() || (is_finished_ && read_some_calls()) : read_some_calls();
  };
  while (read_on()) {
  }
}

std::vector<ReplyPart> ReplyParser::push(std::string_view text) {
  held_ += text;
  read_all();
  return std::exchange(parts_, {});
}

std::vector<ReplyPart> ReplyParser::finish() {
  is_finished_ = true;
  read_all();
  // A header that was cut short is no text.
  if (phase_ != kOpening || !format_.has_channels || !held_.starts_with("<|")) emit(held_.size());
  return std::exchange(parts_, {});
}

}  // namespace khipu
