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
// Of a product, of its `up`, and of an adapter's change.
constexpr int kSumsPerThread = 3;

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

size_t Product::narrowed_width() const {
  size_t width = 0;
  for (const std::span<const Adapted> all : {factor.adapted, up ? up->adapted : std::span<const Adapted>()}) {
    for (const Adapted& adapted : all) width += adapted.change.down.rows;
  }
  return width;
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
  sums_ = workers_.allocate_rows(kSumsPerThread * workers_.threads(), (kMaxTaskTokens + kSpareTokens) * kMaxTaskRows);
  if (most_narrowed_ > 0) narrowed_floats_ = workers_.allocate_rows(1, most_narrowed_).data;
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
  if (narrowed_floats_ != nullptr) narrow(products);
  share_out(products);
}

// An adapter that no token uses costs nothing.
void Multiplier::narrow(std::span<const Product> products) {
  narrowed_.clear();
  narrowings_.clear();
  float* next = narrowed_floats_;
  const auto add = [&](const Product& product, const Factor& factor) {
    for (const Adapted& adapted : factor.adapted) {
      const auto uses = [&](const float* scales) { return scales[adapted.change.adapter] != 0; };
      if (std::ranges::none_of(std::span(product.adapter_scales, product.tokens), uses)) continue;
      const FloatRows rows{next, static_cast<size_t>(adapted.change.down.rows)};
      next = rows[product.tokens];
      narrowed_.push_back({&factor, &adapted.change, rows});
      narrowings_.push_back(
          {.factor = {adapted.down}, .input = product.input, .result = rows, .tokens = product.tokens});
    }
  };
  for (const Product& product : products) {
    add(product, product.factor);
    if (product.up) add(product, *product.up);
  }
  share_out(narrowings_);
}

// A token whose scale is 0 keeps the bits that it has without the adapter.
void Multiplier::add_changes(const Product& product, const Factor& factor, const MatmulTask& task, int first_row,
                             int first_token, float* scratch) const {
  for (const Narrowed& narrowed : std::ranges::equal_range(narrowed_, &factor, {}, &Narrowed::factor)) {
    const LowRank& change = *narrowed.change;
    workers_.kernels.multiply({.weights = change.up.slice_rows(first_row, task.weights.rows),
                               .tokens = task.tokens,
                               .input = {narrowed.rows[first_token], narrowed.rows.stride},
                               .sums = scratch});
    for (int token = 0; token < task.tokens; ++token) {
      const float scale = product.adapter_scales[first_token + token][change.adapter] * change.factor;
      if (scale == 0) continue;
      workers_.kernels.rows.add_scaled(scratch + token * kMaxTaskRows, scale, task.sums + token * kMaxTaskRows,
                                       task.weights.rows);
    }
  }
}

void Multiplier::share_out(std::span<const Product> products) {
  int row_blocks = 0;
  for (const Product& product : products) row_blocks += divide_up(product.factor.matrix().rows, kMaxTaskRows);
  if (row_blocks == 0) return;

  splits_.clear();
  int tasks = 0;
  for (const Product& product : products) {
    const Matrix& matrix = product.factor.matrix();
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
  const int row_blocks = divide_up(product.factor.matrix().rows, split.task_rows);
  const int first_row = task % row_blocks * split.task_rows;
  const int rows = std::min(split.task_rows, product.factor.matrix().rows - first_row);
  const int first_token = task / row_blocks * split.task_tokens;
  const int first_rounded = product.first_rounded + first_token;
  const int tokens = std::min(split.task_tokens, product.tokens - first_token);

  // The bias is added on the way to `result`, which may be `sums`.
  const auto multiply = [&](const Factor& factor, float* sums, FloatRows result) {
    const Matrix& matrix = factor.matrix();
    const std::byte* tiles = factor.weights->tiles;
    const std::span<const float> bias = factor.bias;
    const MatmulTask part{
        .weights = matrix.slice_rows(first_row, rows),
        .tiles = tiles == nullptr ? nullptr : tiles + first_row * matrix.row_bytes(),
        .tokens = tokens,
        .input = {product.input[first_token], product.input.stride},
        .slices = traits(matrix.type).quantised() ? slices(activation_span(matrix.type)) + first_rounded : nullptr,
        .slice_stride = static_cast<size_t>(input_tokens_),
        .sums = sums};
    kernels.multiply(part);
    if (!factor.adapted.empty())
      add_changes(product, factor, part, first_row, first_token, sums_[kSumsPerThread * thread + 2]);
    for (int token = 0; token < tokens; ++token, sums += kMaxTaskRows) {
      if (!bias.empty()) {
        kernels.rows.add(sums, bias.data() + first_row, result[token], rows);
      } else if (result[token] != sums) {
        std::memcpy(result[token], sums, rows * sizeof(float));
      }
    }
  };
  const FloatRows result{product.result[first_token] + first_row, product.result.stride};
  const FloatRows sums{sums_[kSumsPerThread * thread], kMaxTaskRows};
  if (!product.up) return multiply(product.factor, sums.data, result);
  const FloatRows factors{sums_[kSumsPerThread * thread + 1], kMaxTaskRows};
  multiply(product.factor, sums.data, sums);
  multiply(*product.up, factors.data, factors);
  for (int token = 0; token < tokens; ++token) {
    if (product.limit > 0) clamp_gated(product.limit, sums[token], factors[token], rows);
    kernels.rows.activate(product.activation, sums[token], factors[token], result[token], rows);
  }
}

}  // namespace khipu::cpu
