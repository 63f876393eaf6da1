// What the last batch gave.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "api/boundary.h"
#include "engine/feed.h"

namespace khipu::api {

class Outputs {
 public:
  Outputs() = default;
  // Takes all its memory now, so that storing cannot fail after a step. `tokens` are ascending indices in the batch.
  Outputs(std::vector<int> tokens, size_t logit_count, size_t hidden_width);
  explicit Outputs(std::map<khipu_sequence, std::vector<float>> embeddings) : embeddings_(std::move(embeddings)) {}

  void store(int token, const LogitsRow& given);

  // As for khipu_get_logits and its relatives.
  std::span<const float> logits(int index) const;
  std::span<const float> hidden(int index) const { return {row(index) + logit_count_, hidden_width_}; }
  std::span<const float> embedding(khipu_sequence sequence) const;

  size_t bytes() const;

 private:
  float* row(int index) const;

  std::vector<int> tokens_;
  size_t logit_count_ = 0;
  size_t hidden_width_ = 0;
  std::unique_ptr<float[]> rows_;  // each is the logits, then the hidden state
  std::map<khipu_sequence, std::vector<float>> embeddings_;
};

}  // namespace khipu::api
