// A small plan with random weights, for checking a GPU's kernels.
#pragma once

#include <deque>
#include <functional>
#include <random>

#include "compute/network.h"

namespace khipu {

// A case is drawn twice from the same seed. The reference is for the CPU, and has F32 wherever the other has a narrower
// type, so that the CPU's own rounding of activations hides nothing.
class Sketch {
 public:
  Sketch(bool is_reference, int tokens) : is_reference_(is_reference), tokens_(tokens) {}

  template <class Kind>
  Value add(Kind op, const std::vector<Value>& inputs = {}) {
    return builder_.add(std::move(op), inputs);
  }
  int add_track(Track track);
  size_t add_state(size_t floats) { return builder_.add_state(floats); }

  // Each token id has a row of its own.
  Value input(int width, float deviation = 1, float mean = 0);
  std::vector<float> floats(size_t count, float deviation = 1, float mean = 0);
  // Any bytes that make a valid block of the type may come.
  Matrix matrix(TensorType type, int rows, int columns);
  int tokens() const { return tokens_; }

  // The sketch must outlive it.
  Network finish(Value output);

 private:
  Matrix keep(TensorType type, const std::vector<float>& values, int columns);
  std::vector<std::byte> random_block(TensorType type);

  bool is_reference_;
  int tokens_;
  std::minstd_rand random_;
  PlanBuilder builder_;
  std::deque<std::vector<std::byte>> bytes_;
};

struct SketchCase {
  std::string name;
  double tolerance = 0;  // of the error's root mean square, as a share of the result's
  std::function<Value(Sketch&)> draw;
  int tokens = 70;  // in the longest sequence
  // If there are any, it also runs in chunks of these sizes as if the GPU were small, which chooses other kernels.
  std::vector<size_t> chunks;
};

// Rounding a value to a 16-bit float changes it by up to 2^-11, and by about 2e-4 in the root mean square. A result
// meets two to five such roundings. A sum of floats in another order differs by far less.
inline constexpr double kHalfTolerance = 1.5e-3, kFloatTolerance = 5e-6;
// For a cache of Q8_0.
inline constexpr double kEightBitTolerance = 0.01;

void add_product_cases(std::vector<SketchCase>& cases);
void add_attention_cases(std::vector<SketchCase>& cases);
void add_fusion_cases(std::vector<SketchCase>& cases);
void add_row_cases(std::vector<SketchCase>& cases);

}  // namespace khipu
