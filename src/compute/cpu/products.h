// Shares matrix products out among the threads.
#pragma once

#include <span>
#include <vector>

#include "compute/cpu/weights.h"

namespace khipu::cpu {

// The ways in which an input has to be rounded for the weights that read it: once for each span, however many do.
struct Roundings {
  bool by_32 = false;
  bool by_256 = false;

  void include(TensorType weights);
};

// weights * input + bias; with `up`, activation(that) * (up * input + up_bias).
struct Product {
  const Weights* weights = nullptr;
  std::span<const float> bias;
  const Weights* up = nullptr;
  std::span<const float> up_bias;
  Activation activation = Activation::kSilu;
  FloatRows result;
  int first_token = 0;  // the rows of the input, and of the result, that it covers
  int tokens = 0;
};

class Multiplier {
 public:
  // `max_slices` bounds the tokens times the slices of an input.
  Multiplier(Workers& workers, size_t max_slices);

  static size_t slices_for(size_t tokens, size_t width) { return tokens * divide_up(width, kSliceColumns); }
  static size_t bytes_for(size_t max_slices);

  // Rounds one of an input's `tokens` rows, ready for run(). Threads may round different rows at once.
  void round_row(Roundings roundings, std::span<const float> values, int row, int tokens) const;

  // All in one job. `input` has `tokens` rows.
  void run(std::span<const Product> products, FloatRows input, int tokens);

 private:
  struct Split {
    int first_task;
    int task_rows;
    int task_tokens;
    int token_blocks;
  };

  ActivationSlice* slices(int span) const;
  void run_task(const Product& product, const Split& split, int task, int thread) const;

  Workers& workers_;
  Mapping rounded_[2];  // by 32 and by 256
  FloatBuffer sums_;    // two rows for each thread
  std::vector<Split> splits_;
  FloatRows input_;
  int input_tokens_ = 0;
};

}  // namespace khipu::cpu
