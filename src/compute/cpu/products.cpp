#include "compute/cpu/products.h"

#include <cstring>

namespace khipu::cpu {
namespace {

// A task's sums stay in the second-level cache, and its decoded weights serve enough tokens to cost about 1%.
constexpr int kMaxTaskTokens = 264;
// Whole groups for every instruction set's kernels.
constexpr int kTokenGroup = 12;
// Below this, decoding the weights once more for another task costs more than an idle thread.
constexpr int kMinTaskTokens = 48;

void clamp_gated(float limit, float* gates, float* factors, int count) {
  for (int index = 0; index < count; ++index) {
    gates[index] = std::min(gates[index], limit);
    factors[index] = std::clamp(factors[index], -limit, limit);
  }
}

}  // namespace

void Roundings::include(TensorType weights) {
  if (traits(weights).quantised()) (activation_span(weights) == 32 ? by_32 : by_256) = true;
}

void Multiplier::expect(Roundings roundings, size_t tokens, size_t width) {
  const size_t slices = tokens * divide_up(width, kSliceColumns);
  if (roundings.by_32) most_slices_[0] = std::max(most_slices_[0], slices);
  if (roundings.by_256) most_slices_[1] = std::max(most_slices_[1], slices);
}

void Multiplier::allocate() {
  for (const int span : {0, 1}) {
    const size_t bytes = (most_slices_[span] + kSpareTokens) * sizeof(ActivationSlice);
    rounded_[span] = reinterpret_cast<ActivationSlice*>(workers_.allocate(bytes));
  }
  sums_ = workers_.allocate_rows(2 * workers_.threads(), (kMaxTaskTokens + kSpareTokens) * kMaxTaskRows);
}

void Multiplier::round_row(Roundings roundings, std::span<const float> values, int row, int tokens) const {
  for (const int span : {32, 256}) {
    if (!(span == 32 ? roundings.by_32 : roundings.by_256)) continue;
    workers_.kernels.rows.round_activations(values.data(), static_cast<int>(values.size()), span, slices(span) + row,
                                            tokens);
  }
}

void Multiplier::copy_row(Roundings roundings, size_t width, int from, int to, int tokens) const {
  for (const int span : {32, 256}) {
    if (!(span == 32 ? roundings.by_32 : roundings.by_256)) continue;
    for (size_t slice = 0; slice < divide_up(width, kSliceColumns); ++slice) {
      slices(span)[slice * tokens + to] = slices(span)[slice * tokens + from];
    }
  }
}

void Multiplier::run(std::span<const Product> products, int tokens) {
  input_tokens_ = tokens;
  int row_blocks = 0;
  for (const Product& product : products) row_blocks += divide_up(product.weights->matrix.rows, kMaxTaskRows);
  if (row_blocks == 0) return;

  splits_.clear();
  int tasks = 0;
  for (const Product& product : products) {
    const Matrix& matrix = product.weights->matrix;
    // With few tokens, rows are split finely if the threads need it, but not down to a lone chain of floats.
    const int few_rows = traits(matrix.type).quantised() ? kTileRows : 2 * kTileRows;
    const bool needs_tasks = product.tokens <= kFewTokens && row_blocks < workers_.wanted_tasks();
    const int task_rows = needs_tasks ? few_rows : kMaxTaskRows;
    const int for_balance = std::min(divide_up(workers_.wanted_tasks(), row_blocks), product.tokens / kMinTaskTokens);
    const int blocks = std::max(divide_up(product.tokens, kMaxTaskTokens), for_balance);
    const int task_tokens = round_up(divide_up(product.tokens, blocks), kTokenGroup);
    splits_.push_back({tasks, task_rows, task_tokens, divide_up(product.tokens, task_tokens)});
    tasks += divide_up(matrix.rows, task_rows) * splits_.back().token_blocks;
  }
  workers_.pool.run(tasks, [&](int task, int thread) {
    const auto split = std::ranges::upper_bound(splits_, task, {}, &Split::first_task) - 1;
    run_task(products[split - splits_.begin()], *split, task - split->first_task, thread);
  });
}

void Multiplier::run_task(const Product& product, const Split& split, int task, int thread) const {
  const Kernels& kernels = workers_.kernels;
  // Consecutive tasks share their tokens, whose rounded rows then stay in the cache.
  const int row_blocks = divide_up(product.weights->matrix.rows, split.task_rows);
  const int first_row = task % row_blocks * split.task_rows;
  const int rows = std::min(split.task_rows, product.weights->matrix.rows - first_row);
  const int first_token = task / row_blocks * split.task_tokens;
  const int first_rounded = product.first_rounded + first_token;
  const int tokens = std::min(split.task_tokens, product.tokens - first_token);

  const auto multiply = [&](const Weights& weights, std::span<const float> bias, float* sums) {
    const Matrix& matrix = weights.matrix;
    const std::byte* tiles = weights.tiles;
    kernels.multiply(
        {.weights = matrix.slice_rows(first_row, rows),
         .tiles = tiles == nullptr ? nullptr : tiles + first_row * matrix.row_bytes(),
         .tokens = tokens,
         .input = {product.input[first_token], product.input.stride},
         .slices = traits(matrix.type).quantised() ? slices(activation_span(matrix.type)) + first_rounded : nullptr,
         .slice_stride = static_cast<size_t>(input_tokens_),
         .sums = sums});
    const FloatRows result{sums, kMaxTaskRows};
    for (int token = 0; token < tokens && !bias.empty(); ++token) {
      kernels.rows.add(result[token], bias.data() + first_row, result[token], rows);
    }
    return result;
  };
  const FloatRows sums = multiply(*product.weights, product.bias, sums_[2 * thread]);
  const FloatRows factors =
      product.up == nullptr ? FloatRows{} : multiply(*product.up, product.up_bias, sums_[2 * thread + 1]);
  for (int token = 0; token < tokens; ++token) {
    float* result = product.result[first_token + token] + first_row;
    if (product.up == nullptr) {
      std::memcpy(result, sums[token], rows * sizeof(float));
    } else {
      if (product.limit > 0) clamp_gated(product.limit, sums[token], factors[token], rows);
      kernels.rows.activate(product.activation, sums[token], factors[token], result, rows);
    }
  }
}

}  // namespace khipu::cpu
