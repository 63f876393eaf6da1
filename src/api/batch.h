// A caller's batch, checked whole and sorted by sequence.
#pragma once

#include <vector>

#include "api/context.h"

namespace khipu::api {

enum class BatchUse { kDecode, kEncode, kEmbed };

// One sequence's tokens of a batch.
struct Strand {
  khipu_sequence sequence = 0;
  std::vector<int> indices;  // of each token in the batch
  std::vector<Token> tokens;
  std::vector<int> positions;
  std::vector<float> embeddings;
  std::vector<int> chosen;  // indices in `tokens`
  size_t second_segment = SIZE_MAX;

  Feed feed(Sequence* target) const;
};

struct Batch {
  std::vector<Strand> strands;  // by their first tokens
  std::vector<int> outputs;     // ascending indices in the batch
  bool hidden_only = false;
  CancelCheck aborted;
};

// Each error names the first token that breaks a rule, by its index in the caller's batch, and the rule.
Batch read_batch(const khipu_context& context, const khipu_batch* batch, BatchUse use);

}  // namespace khipu::api
