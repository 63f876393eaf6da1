// Each result is one chain of fused multiply-adds along its row: a link per value for float weights, and a link per
// span for quantised ones, whose products are summed as integers, exactly and so in any order.
#include <cmath>

#include "compute/cpu/twins/twins.h"
#include "formats/blocks.h"

namespace khipu::cpu::twins {
namespace {

// `column` is where the block starts in `slice`.
float add_block(const TypeTraits& type, const IntegerBlock& block, const ActivationSlice& slice, int column,
                float sum) {
  for (int span = 0; span < type.block_values; span += type.span) {
    int32_t products = 0;
    int32_t minimums = 0;
    for (int i = span; i < span + type.span; ++i) {
      products += block.sub_scales[i / type.group] * block.quants[i] * slice.quants[column + i];
      if (type.has_mins) minimums += block.sub_mins[i / type.group] * slice.quants[column + i];
    }
    const float activation_scale = slice.scales[(column + span) / 32];
    sum = std::fma(static_cast<float>(products), block.scales[span / type.span] * activation_scale, sum);
    if (type.has_mins) sum = std::fma(static_cast<float>(minimums), -block.min_scale * activation_scale, sum);
  }
  return sum;
}

}  // namespace

void multiply(const MatmulTask& task) {
  const TypeTraits& type = traits(task.weights.type);
  IntegerBlock block{};
  for (int row = 0; row < task.weights.rows; ++row) {
    float* sums = task.sums + row;
    for (int token = 0; token < task.tokens; ++token) sums[token * kMaxTaskRows] = 0;
    const std::byte* bytes = task.weights.row(row);
    for (int column = 0; column < task.weights.columns; column += type.block_values, bytes += type.block_bytes) {
      float weight = 0;
      type.quantised() ? unpack_block(type.type, bytes, block) : dequantize(type.type, bytes, {&weight, 1});
      for (int token = 0; token < task.tokens; ++token) {
        float& sum = sums[token * kMaxTaskRows];
        if (type.quantised()) {
          const ActivationSlice& slice = task.slices[column / kSliceColumns * task.slice_stride + token];
          sum = add_block(type, block, slice, column % kSliceColumns, sum);
        } else {
          sum = std::fma(weight, task.input[token][column], sum);
        }
      }
    }
  }
}

}  // namespace khipu::cpu::twins
