// Ops of models that keep several residual streams, side by side in one row.
#pragma once

namespace khipu {

// Inputs: the streams, and weights of [stream of the result][stream of the input]. Each stream of the result is that
// weighted sum. Without weights, the result is the streams' mean.
struct MixStreams {
  int streams = 0;  // of the input
};

// Input: logits of [from][to]. Each row's softmax, plus epsilon, is divided by the sums of its columns and of its rows
// in turn, `iterations` times by the columns'. Epsilon joins each sum. The result is [to][from], for MixStreams.
struct Sinkhorn {
  static constexpr int kMaxStreams = 16;

  int streams = 0;
  int iterations = 0;
  float epsilon = 0;
};

}  // namespace khipu
