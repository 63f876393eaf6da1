#include "chat/reply_parser.h"

#include <algorithm>

namespace khipu {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

}  // namespace

ReplyParser::ReplyParser(ReplyFormat format, ReplyPhase phase)
    : format_(std::move(format)),
      phase_(format_.reasoning_open.empty() ? ReplyPhase::kAnswer : phase),
      after_marker_(phase_ == ReplyPhase::kReasoning) {}

void ReplyParser::emit(ReplyPart::Kind kind, size_t bytes, std::vector<ReplyPart>& parts) {
  const size_t first = after_marker_ ? std::min(held_.find_first_not_of(kBlanks), bytes) : 0;
  if (first < bytes) {
    parts.push_back({kind, held_.substr(first, bytes - first)});
    after_marker_ = false;
  }
  held_.erase(0, bytes);
}

void ReplyParser::read_opening() {
  const size_t first = std::min(held_.find_first_not_of(kBlanks), held_.size());
  const std::string_view text = std::string_view(held_).substr(first);
  bool undecided = false;
  for (const std::string* marker : {&format_.reasoning_open, &format_.answer_open}) {
    if (!marker->empty() && text.starts_with(*marker)) {
      held_.erase(0, first + marker->size());
      phase_ = marker == &format_.reasoning_open ? ReplyPhase::kReasoning : ReplyPhase::kAnswer;
      after_marker_ = true;
      return;
    }
    undecided |= marker->starts_with(text);
  }
  if (!undecided) phase_ = ReplyPhase::kAnswer;
}

void ReplyParser::read_reasoning(std::vector<ReplyPart>& parts) {
  const std::string& close = format_.reasoning_close;
  size_t end = held_.find(close);
  const bool closed = end != std::string::npos;
  if (!closed) {
    end = held_.size() - std::min(held_.size(), close.size());
    while (!close.starts_with(std::string_view(held_).substr(end))) ++end;
  }
  emit(ReplyPart::Kind::kReasoning, std::string_view(held_).substr(0, end).find_last_not_of(kBlanks) + 1, parts);
  if (!closed) return;
  held_.erase(0, held_.find(close) + close.size());
  phase_ = ReplyPhase::kAnswer;
  after_marker_ = true;
}

std::vector<ReplyPart> ReplyParser::push(std::string_view text) {
  std::vector<ReplyPart> parts;
  held_ += text;
  if (phase_ == ReplyPhase::kOpening) read_opening();
  if (phase_ == ReplyPhase::kReasoning) read_reasoning(parts);
  if (phase_ == ReplyPhase::kAnswer) emit(ReplyPart::Kind::kAnswer, held_.size(), parts);
  return parts;
}

std::vector<ReplyPart> ReplyParser::finish() {
  std::vector<ReplyPart> parts;
  emit(phase_ == ReplyPhase::kReasoning ? ReplyPart::Kind::kReasoning : ReplyPart::Kind::kAnswer, held_.size(), parts);
  return parts;
}

}  // namespace khipu
