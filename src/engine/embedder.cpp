#include "engine/embedder.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/error.h"

namespace khipu {
namespace {

// Inputs are read in groups of about this many steps. A decoder holds a group's rows until it ends, and only the last
// step of a group is short.
constexpr size_t kStepsPerGroup = 4;

void softmax(std::span<float> scores) {
  const float highest = std::ranges::max(scores);
  for (float& score : scores) score = std::exp(score - highest);
  normalise(scores, 1);
}

}  // namespace

Embedder::Embedder(Context& context, Readout readout, std::optional<Pooling> pooling)
    : context_(context), readout_(std::move(readout)), pooling_(pooling.value_or(readout_.pooling)) {
  if (pooling_ == Pooling::kRank && readout_.labels.empty()) {
    fail("rank pooling needs a classifier, and this model has none: choose a reranker, or another pooling");
  }
}

int Embedder::hidden_width() const {
  const Network& network = context_.network();
  return (network.encoder ? *network.encoder : network.main()).hidden_width();
}

bool Embedder::uses_head() const {
  return context_.network().head && (pooling_ == Pooling::kRank || readout_.labels.empty());
}

int Embedder::width() const { return uses_head() ? context_.network().head->output_width() : hidden_width(); }

void Embedder::want_rows(Feed& feed) const {
  static constexpr int kFirstRow[] = {0};
  feed.logits = reduction() == Pooling::kLast ? Feed::Logits::kLast : Feed::Logits::kAll;
  feed.chosen = {};
  if (reduction() != Pooling::kFirst) return;
  feed.logits = Feed::Logits::kChosen;
  feed.chosen = kFirstRow;
}

void Embedder::add(Pool& pool, std::span<const float> hidden) const {
  const bool is_first = pool.count++ == 0;
  if (reduction() == Pooling::kMean) {
    pool.sums.resize(hidden.size());
    for (size_t channel = 0; channel < hidden.size(); ++channel) pool.sums[channel] += hidden[channel];
  } else if (reduction() == Pooling::kNone) {
    pool.rows.insert(pool.rows.end(), hidden.begin(), hidden.end());
  } else if (reduction() == Pooling::kLast || is_first) {
    pool.rows.assign(hidden.begin(), hidden.end());
  }
}

std::vector<std::vector<float>> Embedder::finish(std::span<const Pool> pools) const {
  std::vector<float> rows;
  for (const Pool& pool : pools) {
    if (pool.count == 0) fail("an input has no hidden states to pool");
    rows.insert(rows.end(), pool.rows.begin(), pool.rows.end());
    for (const double sum : pool.sums) rows.push_back(static_cast<float>(sum / static_cast<double>(pool.count)));
  }
  if (uses_head()) rows = context_.run_head(rows);

  std::vector<std::vector<float>> vectors;
  auto next = rows.begin();
  for (const Pool& pool : pools) {
    const auto size = static_cast<ptrdiff_t>(pooling_ == Pooling::kNone ? pool.count : 1) * width();
    std::vector<float>& vector = vectors.emplace_back(next, next + size);
    next += size;
    if (pooling_ == Pooling::kRank) {
      if (readout_.softmax) softmax(vector);
    } else if (pooling_ != Pooling::kNone && readout_.unit_length) {
      normalise(vector, 2);
    }
  }
  return vectors;
}

bool Embedder::read(std::span<const EmbeddingInput> inputs, std::span<Pool> pools, const CancelCheck& cancelled) const {
  const bool encodes = context_.network().encoder.has_value();
  std::deque<Sequence> sequences;
  std::vector<Feed> feeds;
  for (const EmbeddingInput& input : inputs) {
    Sequence* sequence = encodes ? nullptr : &sequences.emplace_back(context_.new_sequence());
    feeds.push_back({.sequence = sequence, .tokens = input.tokens, .second_segment = input.second_segment});
    want_rows(feeds.back());
  }
  const RowCallback on_row = [&](const LogitsRow& row) { add(pools[row.feed], row.hidden); };
  return encodes ? context_.encode(feeds, on_row, cancelled)
                 : context_.decode(feeds, on_row, cancelled, {.hidden_only = true});
}

void Embedder::check(std::span<const EmbeddingInput> inputs) const {
  const ContextOptions& options = context_.options();
  for (size_t index = 0; index < inputs.size(); ++index) {
    const size_t tokens = inputs[index].tokens.size();
    if (tokens == 0) fail("input {} of {} is empty", index + 1, inputs.size());
    if (tokens > static_cast<size_t>(options.context_length)) {
      fail("input {} of {} has {} tokens, which exceeds the context length of {}. Shorten or split it", index + 1,
           inputs.size(), tokens, options.context_length);
    }
  }
}

std::vector<std::vector<float>> Embedder::embed(std::span<const EmbeddingInput> inputs,
                                                const CancelCheck& cancelled) const {
  check(inputs);
  size_t group_rows = kStepsPerGroup * context_.options().step_tokens;
  std::vector<std::vector<float>> vectors;
  while (!inputs.empty()) {
    // However short an input is, it holds a page.
    size_t count = 0;
    size_t rows = 0;
    for (; count < inputs.size() && rows < group_rows; ++count) {
      rows += std::max<size_t>(inputs[count].tokens.size(), kPageRows / kStepsPerGroup);
    }
    std::vector<Pool> pools(count);
    try {
      if (!read(inputs.first(count), pools, cancelled)) return {};
    } catch (const OutOfMemory&) {
      if (count == 1) throw;
      group_rows = std::min(rows, group_rows) / 2;  // fewer at a time give the same vectors
      continue;
    }
    for (std::vector<float>& vector : finish(pools)) vectors.push_back(std::move(vector));
    inputs = inputs.subspan(count);
  }
  return vectors;
}

void normalise(std::span<float> vector, int norm) {
  constexpr double kLargestInteger = 32760;
  double largest = 0;
  for (const float value : vector) largest = std::max<double>(largest, std::abs(value));
  if (norm < 0 || largest == 0) return;
  double length = largest / kLargestInteger;
  if (norm > 0) {
    // In units of the largest value, so that no power overflows.
    double sum = 0;
    for (const float value : vector) sum += std::pow(std::abs(value) / largest, norm);
    length = largest * std::pow(sum, 1.0 / norm);
  }
  for (float& value : vector) value = static_cast<float>(value / length);
}

}  // namespace khipu
