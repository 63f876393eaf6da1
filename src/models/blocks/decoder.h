// The two ends of a model, its norms, and the stack of pre-norm layers that most families share.
#pragma once

#include <functional>
#include <string_view>

#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"

namespace khipu {

// Over runs of `width` channels, with the file's epsilon for that kind.
Norm norm(const Scope& scope, Norm::Kind kind, std::string_view name, int width);

Value embed_tokens(const Scope& model);

// A learned table, which also caps the context.
Value embed_positions(const Scope& model);

// The logits, through `output` or else the embedding table.
Value output_head(const Scope& model, Value input);

using Block = std::function<Value(const Scope& layer, Value input)>;

struct Decoder {
  Block mixer;  // the block that looks at other tokens
  Block feed_forward = swiglu;
  Norm::Kind norm = Norm::Kind::kRms;
  std::string_view feed_forward_norm = "ffn_norm";
};

// For each layer, x += mixer(norm(x)) and x += feed_forward(norm(x)). Then the last norm and the output head.
Value decode(const Scope& model, Value embedded, const Decoder& decoder);

// Attention with nothing but RoPE between the projections and the scores.
Block rotary_attention(const Scope& model, Rope::Pairing pairing);

}  // namespace khipu
