// The two ends of a model, its norms, and the stack of pre-norm layers that most families share.
#pragma once

#include <functional>
#include <string_view>

#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"

namespace khipu {

// Over runs of `width` channels, with the file's epsilon for that kind.
Norm norm(const Scope& scope, Norm::Kind kind, std::string_view name, int width);

// The input through the norm of that name.
Value normalise(const Scope& scope, std::string_view name, Value input, Norm::Kind kind = Norm::Kind::kRms);

// An RMS norm without weights, of each run of `run` channels.
Value normalise_runs(const Scope& scope, Value input, int run);

// Adds nothing to the plan if the factor is 1.
Value scaled(const Scope& scope, Value input, double factor);

// The factor does not apply to embeddings that are given in place of tokens.
Value embed_tokens(const Scope& model, double factor = 1);

// A learned table, which also caps the context.
Value embed_positions(const Scope& model);

// The file's cap for scores or logits, or else `usual`. 0 means none.
double soft_cap(const Scope& scope, std::string_view key, double usual);

struct LogitRule {
  double scale = 1;
  double soft_cap = 0;  // if set, a scaled logit becomes cap * tanh(logit / cap)
};

// The logits, through `output` or else the embedding table.
Value output_head(const Scope& model, Value input, const LogitRule& rule = {});

using Block = std::function<Value(const Scope& layer, Value input)>;

struct Decoder {
  Block mixer;                  // the block that looks at other tokens
  Block feed_forward = swiglu;  // null if a layer is one block
  Norm::Kind norm = Norm::Kind::kRms;
  std::string_view feed_forward_norm = "ffn_norm";
  // Norms of the blocks' results, if they are named.
  std::string_view mixer_post_norm;
  std::string_view feed_forward_post_norm;
  std::string_view output_norm = "output_norm";
  double residual_scale = 1;  // of each block's result
  LogitRule logits;
};

// x += mixer(norm(x)), and x += feed_forward(norm(x)).
Value decoder_layer(const Scope& layer, Value stream, const Decoder& decoder);

// All the layers, and the last norm.
Value run_layers(const Scope& model, Value embedded, const Decoder& decoder);

// run_layers, then the output head.
Value decode(const Scope& model, Value embedded, const Decoder& decoder);

// Attention with nothing but RoPE between the projections and the scores.
Block rotary_attention(const Scope& model, Rope::Pairing pairing);

}  // namespace khipu
