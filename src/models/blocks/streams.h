// Manifold-constrained hyper-connections (DeepSeek, 2025): several residual streams in place of one. Each block reads a
// weighted sum of them, and its result is shared out among them as they are mixed. The streams give all the weights.
#pragma once

#include <optional>

#include "compute/ops/streams.h"
#include "models/blocks/decoder.h"

namespace khipu {

int stream_count(const Scope& model);
// The same row in each stream.
Value spread(const Scope& model, Value row);

class Streams {
 public:
  // With `lags`, a block reads by the weights that the block before it made, and the first reads the first stream.
  Streams(const Scope& model, Value streams, bool lags = false);

  // Both blocks of a layer, with hc_attn_* and hc_ffn_*.
  void run_layer(const Scope& layer, const Decoder& decoder);
  // What the next block would read, by the weights of MODULE_fn and so on, or by those that lag.
  Value read(const Scope& scope, std::string_view module) const;

  Value all;  // side by side

 private:
  Value logits(const Scope& scope, std::string_view module, const std::vector<int>& parts) const;
  Value reading_weights(const Scope& scope, Value logits) const;
  void run_block(const Scope& layer, std::string_view module, std::string_view norm, const Block& block);

  int count_;
  float epsilon_;
  bool lags_;
  std::optional<Value> lagging_;
};

}  // namespace khipu
