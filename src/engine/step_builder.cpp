#include "engine/step_builder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "memory/digest.h"
#include "memory/sequence.h"

namespace khipu {
namespace {

std::span<const float> embedding_of(const Feed& feed, size_t token) {
  const size_t width = feed.embeddings.size() / feed.tokens.size();
  return feed.embeddings.subspan(token * width, width);
}

void check_contents(const Feed& feed, const Plan& plan) {
  if (!feed.embeddings.empty() && feed.embeddings.size() != feed.tokens.size() * plan.input_width) {
    fail("{} tokens need {} embedding values each, not {} in all", feed.tokens.size(), plan.input_width,
         feed.embeddings.size());
  }
  for (size_t index = 0; index < feed.tokens.size(); ++index) {
    const Token token = feed.tokens[index];
    if (feed.embeddings.empty()) {
      if (token < 0 || token >= plan.known_tokens) {
        fail("token {} (at index {}) is outside the vocabulary of {}", token, index, plan.known_tokens);
      }
    } else if (token != kNoToken) {
      fail("the token at index {} has both an id and an embedding", index);
    } else if (!std::ranges::all_of(embedding_of(feed, index), [](float value) { return std::isfinite(value); })) {
      fail("the embedding at index {} holds a NaN or an infinity", index);
    }
  }
}

void check_positions(const Feed& feed, const Plan& plan, int64_t next) {
  if (!feed.positions.empty() && feed.positions.size() != feed.tokens.size()) {
    fail("{} tokens cannot have {} positions", feed.tokens.size(), feed.positions.size());
  }
  for (size_t index = 0; index < feed.tokens.size(); ++index) {
    const int64_t position = feed.positions.empty() ? next : feed.positions[index];
    if (position < next)
      fail("the token at index {} has position {}, but it must be at least {}", index, position, next);
    if (position > next && !plan.allows_gaps) {
      fail("the token at index {} has position {}, but compressed rows allow no gap: it must be {}", index, position,
           next);
    }
    if (position >= plan.known_positions) {
      fail("the token at index {} has position {}, but the model's last is {}", index, position,
           plan.known_positions - 1);
    }
    next = position + 1;
  }
}

}  // namespace

bool Feed::wants(size_t token) const {
  if (logits == Logits::kChosen) return std::ranges::binary_search(chosen, static_cast<int>(token));
  return logits == Logits::kAll || (logits == Logits::kLast && token + 1 == tokens.size());
}

void check_feed(const Feed& feed, const Plan& plan, int held, int next_position, int context_length) {
  const size_t length = held + feed.tokens.size();
  if (length > static_cast<size_t>(context_length)) {
    fail("{} tokens exceed the context length of {}", length, context_length);
  }
  const size_t adapters = plan.adapters ? plan.adapters->scales.size() : 0;
  if (!feed.adapter_scales.empty() && feed.adapter_scales.size() != adapters) {
    fail("{} adapters cannot have {} scales", adapters, feed.adapter_scales.size());
  }
  check_contents(feed, plan);
  check_positions(feed, plan, next_position);
  for (int least = 0; const int index : feed.chosen) {
    if (index < least || index >= std::ssize(feed.tokens)) {
      fail("output {} is out of order, or not one of the {} tokens", index, feed.tokens.size());
    }
    least = index + 1;
  }
}

std::vector<int> feed_positions(const Feed& feed, size_t first, size_t count, int next_position) {
  std::vector<int> positions(count);
  if (feed.positions.empty()) {
    std::iota(positions.begin(), positions.end(), next_position);
  } else {
    std::ranges::copy(feed.positions.subspan(first, count), positions.begin());
  }
  return positions;
}

std::vector<uint64_t> feed_contents(const Feed& feed, size_t first, size_t count) {
  std::vector<uint64_t> contents(feed.embeddings.empty() ? 0 : count);
  for (uint64_t& content : contents) content = digest_bytes(std::as_bytes(embedding_of(feed, first++)));
  return contents;
}

void StepBuilder::clear() {
  step_.tokens.clear();
  step_.sequences.clear();
  step_.outputs.clear();
  step_.pages.clear();
  step_.page_starts.clear();
  chunks_.clear();
}

size_t StepBuilder::room_for(const Feed& feed, size_t first) const {
  const size_t most = std::min(feed.tokens.size() - first, limits_.tokens - step_.tokens.size());
  size_t outputs = limits_.outputs - step_.outputs.size();
  for (size_t count = 0; count < most; ++count) {
    if (feed.wants(first + count) && outputs-- == 0) return count;
  }
  return most;
}

void StepBuilder::add(const Feed& feed, Chunk chunk, StepSequence sequence) {
  sequence.first_token = static_cast<int>(step_.tokens.size());
  sequence.tokens = static_cast<int>(chunk.count);
  sequence.adapter_scales = feed.adapter_scales.empty() ? nullptr : feed.adapter_scales.data();
  int row = sequence.rows - sequence.tokens;
  for (size_t token = chunk.first; token < chunk.first + chunk.count; ++token, ++row) {
    if (feed.wants(token)) step_.outputs.push_back(static_cast<int>(step_.tokens.size()));
    step_.tokens.push_back({.id = feed.tokens[token],
                            .embedding = feed.embeddings.empty() ? nullptr : embedding_of(feed, token).data(),
                            .position = sequence.positions[row],
                            .segment = token < feed.second_segment ? 0 : 1,
                            .row = row,
                            .sequence = static_cast<int>(step_.sequences.size())});
  }
  step_.sequences.push_back(sequence);
  chunks_.push_back(chunk);
}

void StepBuilder::add_table(std::span<const Page> pages) {
  step_.page_starts.push_back(step_.pages.size());
  for (const Page& page : pages) step_.pages.push_back(page.get());
}

void StepBuilder::report(const StepResult& result, size_t output_width, size_t hidden_width,
                         const RowCallback& on_row) const {
  for (size_t row = 0; const int output : step_.outputs) {
    const int sequence = step_.tokens[output].sequence;
    const Chunk& chunk = chunks_[sequence];
    on_row({chunk.feed,
            chunk.first + (output - step_.sequences[sequence].first_token),
            {result.output[row], output_width},
            {result.hidden[row], hidden_width}});
    ++row;
  }
}

}  // namespace khipu
