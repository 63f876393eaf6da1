// Shares matrix products out among the threads.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "compute/adaptation.h"
#include "compute/cpu/weights.h"

namespace khipu::cpu {

// The ways in which an input has to be rounded for the weights that read it: once for each span, however many do.
struct Roundings {
  bool by_32 = false;
  bool by_256 = false;

  void include(TensorType weights);
};

// An adapter's change to a matrix, with its `down` as the store holds it.
struct Adapted {
  LowRank change;
  const Weights* down;
};

// The left side of a product.
struct Factor {
  const Weights* weights = nullptr;
  std::span<const Adapted> adapted;
  std::span<const float> bias;

  const Matrix& matrix() const { return weights->matrix; }
};

// weights * input + bias; with `up`, activation(that) * (the same of `up`).
struct Product {
  Factor factor;
  std::optional<Factor> up;
  Activation activation = Activation::kSilu;
  float limit = 0;  // see GatedLinear
  FloatRows input;
  FloatRows result;
  int first_rounded = 0;  // where its input starts among the rounded rows
  int tokens = 0;
  const float* const* adapter_scales = nullptr;  // for each token, if a factor is adapted. `input` is then read too

  // The sum of its adapters' ranks.
  size_t narrowed_width() const;
};

class Multiplier {
 public:
  explicit Multiplier(Workers& workers) : workers_(workers) {}

  // Name every input that it will get, and then allocate.
  void expect(Roundings roundings, size_t tokens, size_t width);
  // The most that one job's tokens times their products' narrowed_width() comes to.
  void expect_narrowed(size_t floats) { most_narrowed_ = std::max(most_narrowed_, floats); }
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

  // A factor's input through an adapter's `down`.
  struct Narrowed {
    const Factor* factor;
    const LowRank* change;
    FloatRows rows;
  };

  void narrow(std::span<const Product> products);
  void add_changes(const Product& product, const Factor& factor, const MatmulTask& task, int first_row, int first_token,
                   float* scratch) const;
  void share_out(std::span<const Product> products);
  ActivationSlice* slices(int span) const { return rounded_[span == 32 ? 0 : 1]; }
  void run_task(const Product& product, const Split& split, int task, int thread) const;

  Workers& workers_;
  size_t most_slices_[2] = {};  // by 32 and by 256
  ActivationSlice* rounded_[2] = {};
  FloatRows sums_;  // kSumsPerThread rows for each thread
  size_t most_narrowed_ = 0;
  float* narrowed_floats_ = nullptr;
  std::vector<Narrowed> narrowed_;  // in the order of their factors' addresses
  std::vector<Product> narrowings_;
  std::vector<Split> splits_;
  int input_tokens_ = 0;
};

}  // namespace khipu::cpu
