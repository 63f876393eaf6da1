// Ops that fold tokens into a state. A thread keeps its share of the state in registers, and writes it back where the
// drafts start, so drafts need no copy of it.
#pragma once

#include <string>

#include "compute/float_rows.h"
#include "compute/ops/delta_rule.h"
#include "compute/ops/scans.h"

namespace khipu::cuda {

// Consecutive rows of one sequence.
struct Stretch {
  float* state = nullptr;  // this GPU's part of it
  int first = 0;
  int tokens = 0;
  int kept = 0;  // the first so many enter the state
};

// What the three have in common.
struct Recurrence {
  static constexpr int kThreads = 128;

  const int* count = nullptr;  // of the stretches
  const Stretch* stretches = nullptr;
  size_t state = 0;  // in floats
  FloatRows inputs[5];
  FloatRows result;
  int channels = 0;

  constexpr float* state_in(const Stretch& stretch) const { return stretch.state + state; }
};

// The grid is (channels, sequence, piece). Blocks take a stretch's pieces in turn.
struct ConvolveTask {
  static constexpr const char* kName = "convolution";
  static constexpr int kPieceTokens = 8;

  Recurrence common;
  int taps = 0;
  const float* weights = nullptr;
  const float* bias = nullptr;
  bool activates = false;
  Activation activation = Activation::kSilu;
  int pieces = 1;
};

// The shape of a scan or a delta rule. A token has vectors that a group of channels shares, and three scalars for each
// channel. The grid is (channels of a group, sequence).
struct Folding {
  // So many lanes share the state of one channel.
  static constexpr int kLanes = 8, kMaxWidth = 256, kBlockChannels = Recurrence::kThreads / kLanes;
  static constexpr int kRoundTokens = 8;

  int group_channels = 0;
  int width = 0;  // of a channel's state, and of the vectors
  int vectors = 2;

  constexpr int kernel_width() const { return width <= 32 ? 32 : width <= 128 ? 128 : kMaxWidth; }
  constexpr int token_bytes() const { return 4 * (vectors * kernel_width() + 4 * kBlockChannels); }
  constexpr int shared_bytes() const { return 2 * kRoundTokens * token_bytes(); }
  std::string kernel_name(const char* rule) const { return rule + (" of " + std::to_string(kernel_width())); }
};

struct ScanTask {
  static constexpr const char* kName = "selective scan";

  Recurrence common;
  Folding folding;
  int head_width = 0, group_strips = 0;
  const float* decay = nullptr;
  bool decay_by_state = false;
  const float* skip = nullptr;
};

struct DeltaTask {
  static constexpr const char* kName = "delta rule";

  Recurrence common;
  Folding folding;
  DeltaRule op;
};

}  // namespace khipu::cuda
