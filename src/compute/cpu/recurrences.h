// Runs the ops that fold tokens into a state, so that drafts can be taken back.
//
// A state cannot be rewound, and a copy of it can be tens of megabytes. So drafts advance a trial copy of one op's part
// at a time, and their inputs are saved. Those that are kept are then folded into the state itself.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "compute/cpu/workers.h"
#include "compute/device.h"
#include "compute/site.h"

namespace khipu::cpu {

// Consecutive rows of a site's buffers, and the op's part of the state that they advance.
struct Stretch {
  int first_token = 0;
  int tokens = 0;  // may be 0
  float* state = nullptr;
};

class Recurrences {
 public:
  // It shares itself out among the workers.
  using Advance = std::function<void(const Site& buffers, std::span<const Stretch> sequences)>;

  Recurrences(Workers& workers, int most_drafts) : workers_(workers), most_drafts_(most_drafts) {}

  // Add every op, and then allocate. Returns the index for run().
  size_t add(const Site& site, size_t state, size_t floats, Advance advance);
  void allocate();

  void run(size_t index, const Step& step);
  // See Device::keep_drafts.
  void keep_drafts(const Step& step, std::span<const int> counts);

 private:
  struct Recurrence {
    const Site* site;
    size_t state;
    size_t floats;
    Advance advance;
    Site saved;  // a row for each of the step's drafts
  };

  void try_drafts(const Recurrence& recurrence, const StepSequence& sequence, int first_saved);

  Workers& workers_;
  int most_drafts_;
  std::vector<Recurrence> all_;
  float* trial_ = nullptr;
  std::vector<Stretch> stretches_;
};

}  // namespace khipu::cpu
