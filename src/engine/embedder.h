// Turns whole texts into vectors or scores: pools their hidden states, and runs the model's head.
#pragma once

#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "engine/context.h"
#include "models/readout.h"

namespace khipu {

struct EmbeddingInput {
  std::vector<Token> tokens;
  size_t second_segment = std::numeric_limits<size_t>::max();  // as in a Feed
};

// The context must outlive it. A model with an encoder is read by that, and any other by its decoder.
class Embedder {
 public:
  // One input's hidden states so far.
  struct Pool {
    std::vector<float> rows;   // those that are kept, end to end
    std::vector<double> sums;  // for a mean
    size_t count = 0;          // of the rows added
  };

  // `pooling` replaces the model's own. Throws for kRank if the model has no classifier.
  Embedder(Context& context, Readout readout, std::optional<Pooling> pooling = {});

  Pooling pooling() const { return pooling_; }
  int width() const;  // values in a vector; with kRank, one for each label

  // Throws an Error that names the first input that is empty or too long.
  void check(std::span<const EmbeddingInput> inputs) const;
  // A vector for each input, or with kNone one for each of its tokens, end to end. Many inputs share a step, and none
  // affects another's bits. All are checked before any work. Empty if cancelled.
  std::vector<std::vector<float>> embed(std::span<const EmbeddingInput> inputs,
                                        const CancelCheck& cancelled = {}) const;

  // The same in steps, for callers that feed the context themselves. Asking for all rows works too.
  void want_rows(Feed& feed) const;
  void add(Pool& pool, std::span<const float> hidden) const;  // an input's rows, in order
  std::vector<std::vector<float>> finish(std::span<const Pool> pools) const;

 private:
  Pooling reduction() const { return pooling_ == Pooling::kRank ? readout_.classifier_pooling : pooling_; }
  int hidden_width() const;
  bool uses_head() const;
  bool read(std::span<const EmbeddingInput> inputs, std::span<Pool> pools, const CancelCheck& cancelled) const;

  Context& context_;
  Readout readout_;
  Pooling pooling_;
};

// As llama.cpp's --embd-normalize: a negative `norm` changes nothing, 0 scales the largest value to the range of a
// 16-bit integer, and any other p divides by the p-norm.
void normalise(std::span<float> vector, int norm);

}  // namespace khipu
