// The blocks that work on each token alone. Each keeps its input's width.
#pragma once

#include "models/scope.h"

namespace khipu {

// The layer's value of the key, for GatedLinear::limit. 0 if there is none.
float gate_limit(const Scope& layer, std::string_view key);

// down(activation(up(input))).
Value feed_forward(const Scope& layer, Value input, Activation activation);

// down(activation(gate(input)) * up(input)). Without ffn_gate, ffn_up holds the gate's rows and then its own.
Value gated_feed_forward(const Scope& layer, Value input, Activation activation);

// SwiGLU: experts if the model has them and this is not one of its dense layers.
Value swiglu(const Scope& layer, Value input);

inline Value gelu_feed_forward(const Scope& layer, Value input) {
  return feed_forward(layer, input, Activation::kGeluTanh);
}

}  // namespace khipu
