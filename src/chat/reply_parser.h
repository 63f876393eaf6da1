// Splits a reply into its parts while it is being written.
#pragma once

#include <vector>

#include "chat/reply_format.h"

namespace khipu {

struct ReplyPart {
  enum class Kind { kAnswer, kReasoning, kCall };
  Kind kind = Kind::kAnswer;
  std::string text;  // of a call: more of its arguments, as JSON

  // Of a call.
  std::string name;       // only in its first part
  std::string id;         // the same, if the model gave one
  int index = 0;          // among the reply's calls
  bool is_whole = false;  // its arguments end here. Those of a call that is cut short never do

  bool continues(const ReplyPart& earlier) const { return kind == earlier.kind && name.empty(); }
};

enum class ReplyPhase {
  kOpening,  // it may yet start with reasoning; with channels, a message's header
  kReasoning,
  kAnswer,
  kCalls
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
  bool read_some_calls();
  void read_all();
  void emit(size_t bytes);
  void enter(ReplyPhase phase, size_t marker_bytes);

  ReplyFormat format_;
  std::vector<std::string> triggers_;
  ReplyPhase phase_;
  bool after_marker_ = false, has_answer_ = false, calls_in_reasoning_ = false, is_finished_ = false;
  size_t searched_ = 0;           // of `held_`, for calls or the end of the reasoning
  std::vector<size_t> given_;     // of each call in `held_`: the bytes of its arguments that have been passed on
  int calls_ = 0, failures_ = 0;  // before `held_`
  std::string held_;
  std::vector<ReplyPart> parts_;
};

}  // namespace khipu
