// What runs a plan, and the plain data that it runs it on.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/token.h"
#include "compute/float_rows.h"
#include "compute/plan.h"

namespace khipu {

struct StepToken {
  Token id = 0;
  const float* embedding = nullptr;  // given in place of the id
  int position = 0;
  int segment = 0;   // 1 in the second text of a pair
  int row = 0;       // where its keys and values go in its sequence's tracks
  int sequence = 0;  // index in Step::sequences
};

struct StepSequence {
  int first_token = 0;  // its tokens in the step, which are consecutive and in order
  int tokens = 0;
  int rows = 0;                           // with this step's
  const int* positions = nullptr;         // of each row, never falling; readable up to the end of the last page
  std::span<const Token> earlier_tokens;  // that it holds already; negative where an embedding was given
  const Token* new_tokens = nullptr;      // those that follow them
  int source_rows = 0;                    // for cross attention
  float* state = nullptr;                 // updated in place
  int drafts = 0;                         // the last so many tokens leave the state as it is, until they are kept
  const float* adapter_scales = nullptr;  // one for each adapter; null for the plan's own
};

// Prompt chunks and single tokens of any number of sequences.
struct Step {
  std::vector<StepToken> tokens;
  std::vector<StepSequence> sequences;
  std::vector<int> outputs;  // ascending indices into `tokens`
  bool hidden_only = false;  // stop at the plan's hidden states

  // The page tables, end to end, and where each starts: [sequence][table]. A page behind a window may be null.
  std::vector<std::byte*> pages;
  std::vector<size_t> page_starts;

  std::byte* const* pages_of(int sequence, int table) const {
    return pages.data() + page_starts[sequence * (page_starts.size() / sequences.size()) + table];
  }
};

struct StepLimits {
  int tokens = 0;
  int outputs = 0;
  int drafts = 0;

  int most(Rows rows) const { return rows == Rows::kAll ? tokens : outputs; }
};

// A row per output, valid until the next step.
struct StepResult {
  FloatRows output;
  FloatRows hidden;
};

// What a whole device and a part of one have in common.
class Runnable {
 public:
  virtual ~Runnable() = default;

  // After a step, which must be unchanged: advances each sequence's state through the first so many of its drafts.
  virtual void keep_drafts(std::span<const int> counts) = 0;
  // Moves about `share` (0 to 1) of the weights into the device's own layout, if any are left. Results do not change.
  virtual void repack(double share) = 0;

  // What it has set aside in the host's memory for a full step.
  virtual size_t scratch_bytes() const = 0;
};

class Device : public virtual Runnable {
 public:
  // Writes the tokens' rows into their pages and advances their sequences' states. It fails only if a GPU does.
  virtual StepResult run(const Step& step) = 0;
};

// One home's nodes of a plan that is split. They are cut into segments wherever another home must have its turn.
class DevicePart : public virtual Runnable {
 public:
  // All that can fail for want of memory. Every part does it before any runs, so such a step changes no state.
  virtual void prepare(const Step& step) = 0;
  // For each segment in order, from 0. What it sends is there when it returns.
  virtual void run_segment(int segment) = 0;
};

}  // namespace khipu
