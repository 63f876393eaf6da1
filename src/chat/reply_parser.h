// Splits a reply into its parts while it is being written.
#pragma once

#include <vector>

#include "chat/reply_format.h"

namespace khipu {

struct ReplyPart {
  enum class Kind { kAnswer, kReasoning, kCall };
  Kind kind = Kind::kAnswer;
  std::string text;  // of a call: its arguments, as JSON
  std::string name;  // of a call
  std::string id;    // of a call, if the model gave one
};

enum class ReplyPhase {
  kOpening,  // it may yet start with reasoning; with channels, a message's header
  kReasoning,
  kAnswer,
  kCalls  // from a call's first marker on, text is held to the end: only then is it known to be a call
};

// The parts join up to the same wherever the text was cut. Blanks around reasoning and calls belong to their markers.
// What only looks like a call is answer.
class ReplyParser {
 public:
  ReplyParser(ReplyFormat format, ReplyPhase phase);

  // What may be part of a marker is held back.
  std::vector<ReplyPart> push(std::string_view text);
  std::vector<ReplyPart> finish();

  ReplyPhase phase() const { return phase_; }
  const ReplyFormat& format() const { return format_; }

 private:
  // Each says whether the phase has ended.
  bool read_opening();
  bool read_header();
  bool read_text();
  bool find_end_of_reasoning();
  void read_calls();
  void emit(size_t bytes);
  void enter(ReplyPhase phase, size_t marker_bytes);

  ReplyFormat format_;
  std::vector<std::string_view> triggers_;
  ReplyPhase phase_;
  bool after_marker_ = false, has_answer_ = false, calls_in_reasoning_ = false;
  size_t searched_ = 0;  // of `held_`, for the end of the reasoning
  std::string held_;
  std::vector<ReplyPart> parts_;
};

}  // namespace khipu
