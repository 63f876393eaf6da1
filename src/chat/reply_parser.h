// Splits a reply into its parts while it is being written.
#pragma once

#include <vector>

#include "chat/reply_format.h"

namespace khipu {

struct ReplyPart {
  enum class Kind { kAnswer, kReasoning };
  Kind kind = Kind::kAnswer;
  std::string text;
};

enum class ReplyPhase {
  kOpening,  // it may yet start with reasoning
  kReasoning,
  kAnswer
};

// The parts join up to the same wherever the text was cut. Blanks around the reasoning belong to its markers.
class ReplyParser {
 public:
  ReplyParser(ReplyFormat format, ReplyPhase phase);

  // What may be part of a marker is held back.
  std::vector<ReplyPart> push(std::string_view text);
  std::vector<ReplyPart> finish();

  ReplyPhase phase() const { return phase_; }
  const ReplyFormat& format() const { return format_; }

 private:
  void read_opening();
  void read_reasoning(std::vector<ReplyPart>& parts);
  void emit(ReplyPart::Kind kind, size_t bytes, std::vector<ReplyPart>& parts);

  ReplyFormat format_;
  ReplyPhase phase_;
  bool after_marker_ = false;
  std::string held_;
};

}  // namespace khipu
