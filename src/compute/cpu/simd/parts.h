// What the files of this folder offer each other.
#pragma once

#include "compute/cpu/simd/vectors.h"

namespace khipu::cpu::KHIPU_ISA {

const Kernels& kernels();

RowKernels row_kernels();
void activate(Activation activation, const float* input, const float* factors, float* result, int count);
void round_activations(const float* input, int count, int span, ActivationSlice* slices, size_t slice_stride);
void multiply(const MatmulTask& task);
void attend(const AttentionTask& task);
void convolve(const ConvolveTask& task);
void scan(const ScanTask& task);
void delta_rule(const DeltaTask& task);

// Part of up to 16 rows, which lie `stride` bytes apart.
struct RowsView {
  TensorType type;
  const std::byte* first;
  size_t stride;
  int rows;
  int columns;
};

// The lanes past the last row are zeroed.
void interleave(const RowsView& rows, std::byte* tile);

// sums[r][c] += the sum over d of left[r][d] * right[d][c], as one chain of fused multiply-adds in the order of d.
struct FloatProduct {
  FloatRows left;
  int rows;
  int depth;
  // Columns come in groups of 16, which may lie apart, so that `right` can be tiles or plain rows.
  TensorType right_type;  // one of kCacheTypes, and a quantised one only in plain rows
  const std::byte* right;
  size_t depth_stride;  // in bytes
  size_t group_stride;  // of a quantised type, from block to block
  int groups;
  intptr_t prefetch_ahead;  // bytes from what is read now to what is read next
  FloatRows sums;
  bool from_zero;
};

// A quantised `right` is decoded again for each so many rows.
inline constexpr int kQuantisedRows = 4;

void multiply_floats(const FloatProduct& product);

// Rows of a cache type, as floats.
void decode_rows(TensorType type, const std::byte* rows, int count, int width, FloatRows result);

// Vectors of rows against tokens, over `blocks` blocks. It adds to `sums`, which is [token][kMaxTaskRows].
struct BlockProduct {
  const std::byte* weights;  // a tile, or panels
  int blocks;
  const ActivationSlice* slices;
  size_t slice_stride;
  float* sums;
  intptr_t prefetch_ahead;
};

// A slice of one vector of rows, decoded once for many tokens.
struct Panel {
  Words quants[kSliceColumns / 4];
  Floats scales[16];
  Ints factors[16];
  Ints min_pairs[8];  // or see kCancelsOffset
  Floats min_scales[8];
};

// The kernels of one quantised type.
struct BlockKernels {
  void (*tile_by_tokens[4])(const BlockProduct&);  // for 1, 2, 4 and 8 tokens; null where panels do as well
  void (*make_panels)(const std::byte* tile, int blocks, intptr_t prefetch_ahead, Panel* panels);  // kParts of them
  void (*panels_by_group)(const BlockProduct&);  // kPanelVectors by kPanelTokens
  void (*panels_by_pair)(const BlockProduct&);   // by 2 tokens
};

// Null for a type of another family.
const BlockKernels* small_block_kernels(TensorType type);
const BlockKernels* super_block_kernels(TensorType type);
const BlockKernels* codebook_kernels(TensorType type);

}  // namespace khipu::cpu::KHIPU_ISA
