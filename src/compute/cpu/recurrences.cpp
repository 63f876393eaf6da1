#include "compute/cpu/recurrences.h"

#include <algorithm>
#include <utility>

namespace khipu::cpu {

size_t Recurrences::add(const Site& site, size_t state, size_t floats, Advance advance) {
  all_.push_back({&site, state, floats, std::move(advance), site});
  return all_.size() - 1;
}

void Recurrences::allocate() {
  if (most_drafts_ == 0 || all_.empty()) return;
  size_t most_floats = 0;
  int widest = 0;
  for (Recurrence& recurrence : all_) {
    most_floats = std::max(most_floats, recurrence.floats);
    widest = std::max(widest, recurrence.saved.width);
    for (size_t input = 0; input < recurrence.saved.inputs.size(); ++input) {
      recurrence.saved.inputs[input] = workers_.allocate_rows(most_drafts_, recurrence.saved.input_width(input));
    }
  }
  trial_ = workers_.allocate_rows(1, most_floats).data;
  const FloatRows unread = workers_.allocate_rows(most_drafts_, widest);
  for (Recurrence& recurrence : all_) recurrence.saved.result = unread;
}

void Recurrences::run(size_t index, const Step& step) {
  const Recurrence& recurrence = all_[index];
  stretches_.clear();
  for (const StepSequence& sequence : step.sequences) {
    stretches_.push_back({sequence.first_token, sequence.tokens - sequence.drafts, sequence.state + recurrence.state});
  }
  recurrence.advance(*recurrence.site, stretches_);
  for (int saved = 0; const StepSequence& sequence : step.sequences) {
    if (sequence.drafts > 0) try_drafts(recurrence, sequence, saved);
    saved += sequence.drafts;
  }
}

void Recurrences::try_drafts(const Recurrence& recurrence, const StepSequence& sequence, int first_saved) {
  constexpr size_t kPieceFloats = 16384;
  workers_.for_rows(static_cast<int>(divide_up(recurrence.floats, kPieceFloats)), [&](int piece, int) {
    const size_t first = piece * kPieceFloats;
    std::copy_n(sequence.state + recurrence.state + first, std::min(kPieceFloats, recurrence.floats - first),
                trial_ + first);
  });
  const Site& site = *recurrence.site;
  const Stretch drafts{sequence.first_token + sequence.tokens - sequence.drafts, sequence.drafts, trial_};
  recurrence.advance(site, {&drafts, 1});
  for (size_t input = 0; input < site.inputs.size(); ++input) {
    for (int draft = 0; draft < drafts.tokens; ++draft) {
      std::copy_n(site.inputs[input][drafts.first_token + draft], site.input_width(input),
                  recurrence.saved.inputs[input][first_saved + draft]);
    }
  }
}

void Recurrences::keep_drafts(const Step& step, std::span<const int> counts) {
  for (const Recurrence& recurrence : all_) {
    stretches_.clear();
    for (int index = 0, saved = 0; index < std::ssize(counts); saved += step.sequences[index++].drafts) {
      if (counts[index] > 0)
        stretches_.push_back({saved, counts[index], step.sequences[index].state + recurrence.state});
    }
    if (stretches_.empty()) return;
    recurrence.advance(recurrence.saved, stretches_);
  }
}

}  // namespace khipu::cpu
