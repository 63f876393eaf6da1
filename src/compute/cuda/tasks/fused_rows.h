// The usual chains of row work, as kernels that keep their values in registers. Their bits are those of the chain. A
// result whose rows are null is not written, as nothing else reads it.
#pragma once

#include "compute/cuda/tasks/rows.h"

namespace khipu::cuda {

// A row goes through these in order. A step with no input, weight or halves is left out. The grid is (row).
struct WholeRowTask {
  // A thread holds one, two or four octets. With four, there are no norms and no term.
  static constexpr int kOctetsWidth = 8 * kRowThreads;
  static constexpr int kMaxWidth = 4 * kOctetsWidth, kMaxNormedWidth = 2 * kOctetsWidth;
  static constexpr int kSharedBytes = kRowThreads / 32 * 4;
  static std::string kernel_name(int width) {
    return "whole rows of " + std::to_string(width > kMaxNormedWidth ? kMaxWidth : round_up(width, kOctetsWidth));
  }

  RowChoice choice;
  int width = 0;  // even

  // The row starts as the experts' mixture, or else as a row of the input.
  MixExpertsWork mixture;
  FloatRows input;
  const int* input_rows = nullptr;  // null: its own
  FloatRows start;

  NormWork first_norm;
  FloatRows term, sum;
  NormWork second_norm;
  RoundedRows rounded;
};

// Queries, keys and values on their way to attention, with a warp for each head. The grid is (token, heads).
struct HeadsTask {
  static constexpr const char* kName = "heads";
  static constexpr int kMaxStrands = 3, kBlockHeads = 4, kMaxWidth = kWidestWarpRun;
  static constexpr int kSharedBytes = kMaxStrands * kBlockHeads * kMaxWidth * 4;

  struct Strand {
    enum class Stored { kNot, kAsKeys, kAsValues };

    FloatRows input, result;
    int heads = 0;  // 0: there is no such strand
    NormWork norm;  // if it has a weight
    RopeWork rope;  // if it has pairs
    Stored stored = Stored::kNot;
  };

  const int* tokens = nullptr;  // their count
  int width = 0;                // of every head
  Strand strands[kMaxStrands];
  StoreWork store;
};

}  // namespace khipu::cuda
