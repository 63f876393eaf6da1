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
  float limit = 0;  // see GatedLinear
  FloatRows input;
  FloatRows result;
  int first_rounded = 0;  // where its input starts among the rounded rows
  int tokens = 0;
};

class Multiplier {
 public:
  explicit Multiplier(Workers& workers) : workers_(workers) {}

  // Name every input that it will get, and then allocate.
  void expect(Roundings roundings, size_t tokens, size_t width);
  void allocate();

  // Rounds one of an input's `tokens` rows, ready for run(). Threads may round different rows at once.
  void round_row(Roundings roundings, std::span<const float> values, int row, int tokens) const;

  // Repeats a row that has been rounded.
  void copy_row(Roundings roundings, size_t width, int from, int to, int tokens) const;

  // All in one job, on `tokens` rounded rows.
  void run(std::span<const Product> products, int tokens);

 private:
  struct Split {
    int first_task;
    int task_rows;
    int task_tokens;
    int token_blocks;
  };

  ActivationSlice* slices(int span) const { return rounded_[span == 32 ? 0 : 1]; }
  void run_task(const Product& product, const Split& split, int task, int thread) const;

  Workers& workers_;
  size_t most_slices_[2] = {};  // by 32 and by 256
  ActivationSlice* rounded_[2] = {};
  FloatRows sums_;  // two rows for each thread
  std::vector<Split> splits_;
  int input_tokens_ = 0;
};

}  // namespace khipu::cpu
