#pragma once

#include "compute/float_rows.h"
#include "compute/ops/scans.h"

namespace khipu::cpu {

// A run of channels through one sequence's tokens. Each pointer is to the run's first channel.
struct ConvolveTask {
  int taps = 0;
  int channels = 0;
  int tokens = 0;
  size_t stride = 0;               // between the taps of `weights`, and between the rows of `history`
  const float* weights = nullptr;  // the oldest token's first
  const float* bias = nullptr;     // may be null
  float* history = nullptr;        // the taps - 1 inputs before these, the oldest first; updated
  FloatRows input;
  FloatRows result;
};

inline constexpr int kStripChannels = SelectiveScan::kStripChannels;

// One strip of a scan through one sequence's tokens. Channels lie across the lanes, so that no sum crosses them.
struct ScanTask {
  int channels = 0;  // at most kStripChannels
  int tokens = 0;
  int state_width = 0;
  bool decay_by_state = false;
  const float* decay = nullptr;  // [kStripChannels], or [state_width][kStripChannels]
  const float* skip = nullptr;   // [kStripChannels]
  const int* heads = nullptr;    // [kStripChannels]: each channel's column of `steps`. The last repeats to the end
  float* state = nullptr;        // [state_width][kStripChannels]; updated
  FloatRows steps;
  FloatRows input;   // from the strip's first channel on
  FloatRows writes;  // the group's B
  FloatRows reads;   // the group's C
  FloatRows result;
};

}  // namespace khipu::cpu
