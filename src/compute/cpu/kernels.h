// The work that one thread does at a time. twins/ defines each kernel in plain scalar code; simd/ gives the same bits
// with each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "compute/cpu/tiles.h"
#include "compute/float_rows.h"
#include "compute/ops/activation.h"

namespace khipu::cpu {

// A sum along a row is 16 interleaved partial sums, added up by halves, whatever the width of the registers.
inline constexpr int kSumLanes = 16;

inline constexpr int kSliceColumns = 256;

// 256 activations of one token, rounded to +-127 for quantised weights.
struct alignas(64) ActivationSlice {
  int8_t quants[kSliceColumns];
  float scales[8];  // per 32 values; all alike when the span is 256
  // Sums of quants, per 32 and per 16 values: as they are, for the weights' minimums, and times -128, to cancel the
  // offset that makes weights unsigned.
  int32_t offsets32[8];
  int32_t offsets16[16];
  int16_t sums32[8];
  int16_t sums16[16];
};

// Activations share a scale over as many values as the weights do, but over no fewer than 32.
constexpr int activation_span(TensorType weights) { return traits(weights).span == 256 ? 256 : 32; }

// Kernels work on whole groups of tokens, so they may read and write up to this many past a task's last.
inline constexpr int kSpareTokens = 8;
inline constexpr int kMaxTaskRows = 64;
// Up to here a product is bound by reading the weights, and they are used as they are decoded.
inline constexpr int kFewTokens = 8;

struct MatmulTask {
  Matrix weights;                    // at most kMaxTaskRows rows
  const std::byte* tiles = nullptr;  // the same rows repacked, or null
  int tokens = 0;
  FloatRows input;                          // for float weights
  const ActivationSlice* slices = nullptr;  // for quantised weights: [slice][token]
  size_t slice_stride = 0;                  // in slices
  float* sums = nullptr;                    // the result: [token][kMaxTaskRows]
  const std::byte* read_next = nullptr;     // what to fetch meanwhile, if not the rows that follow
};

// One run of channels. With `centred` the mean is taken off first.
struct NormTask {
  bool centred = false;
  float epsilon = 0;
  int count = 0;
  const float* weight = nullptr;
  const float* bias = nullptr;  // may be null
};

struct RowKernels {
  void (*add)(const float* left, const float* right, float* result, int count);
  void (*multiply)(const float* left, const float* right, float* result, int count);
  void (*offset)(const float* input, float term, float* result, int count);
  void (*scale)(const float* input, float factor, float* result, int count);
  // sum += input * factor
  void (*add_scaled)(const float* input, float factor, float* sum, int count);
  float (*mean)(const float* input, int count);
  // The mean of (input - centre)^2.
  float (*mean_square)(const float* input, float centre, int count);
  void (*norm)(const NormTask& task, const float* input, float* result);
  // activation(input) * factors, or without them if null.
  void (*activate)(Activation activation, const float* input, const float* factors, float* result, int count);
  // The first 2 * `pairs` channels of one head. `angles` holds the cosines and then the sines.
  void (*rotate)(bool adjacent, const float* angles, int pairs, const float* input, float* result);
  // One token's activations into slices that lie `slice_stride` apart. `count` is a multiple of `span`.
  void (*round_activations)(const float* input, int count, int span, ActivationSlice* slices, size_t slice_stride);
  // Floats as one of the cache types.
  void (*encode)(TensorType type, const float* input, int count, std::byte* result);
};

// The best that the machine can do, for stating speed as a share of it.
struct ProbeKernels {
  // Reads `count` bytes, a multiple of 256.
  uint32_t (*read)(const std::byte* bytes, size_t count, intptr_t prefetch_ahead);
  // Does nothing but 8-bit multiply-adds, and returns how many.
  uint64_t (*multiply)(int rounds);
};

// Each is in tasks/.
struct AttentionTask;
struct ConvolveTask;
struct ScanTask;
struct DeltaTask;

struct Kernels {
  std::string_view name;
  RowKernels rows;
  void (*multiply)(const MatmulTask& task);
  // Up to 16 rows as one tile. Null where the kernels do not read tiles.
  void (*make_tile)(const Matrix& rows, std::byte* tile);
  void (*attend)(const AttentionTask& task);
  void (*convolve)(const ConvolveTask& task);
  void (*scan)(const ScanTask& task);
  void (*delta_rule)(const DeltaTask& task);
  ProbeKernels probes;
};

// simd/table.cpp defines it for each set.
#define KHIPU_DECLARE_KERNEL_SET(name) \
  namespace name {                     \
  const Kernels& kernels();            \
  }

// What this CPU can run, from the scalar twins up to the fastest.
std::vector<const Kernels*> supported_kernels();

// The set that KHIPU_ISA names, else the fastest.
const Kernels& chosen_kernels();

}  // namespace khipu::cpu
