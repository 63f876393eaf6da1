// The op set. An op reads and writes rows of floats, one row per token, and a row's result never depends on which other
// rows share its step. cpu/twins defines each op's arithmetic.
#pragma once

#include <variant>
#include <vector>

#include "formats/tensor_type.h"

namespace khipu {

// Row `token` or row `position` of a table. No input.
struct Lookup {
  enum class Key { kToken, kPosition };
  Matrix table;
  Key key = Key::kToken;
};

// The sum of two inputs.
struct Add {};

// Normalises each run of `weight.size()` channels on its own, so a weight as long as a head gives a norm per head.
struct Norm {
  enum class Kind { kRms, kLayer };
  Kind kind = Kind::kRms;
  float epsilon = 0;
  std::vector<float> weight;
  std::vector<float> bias;  // may be empty
};

// weight * input + bias.
struct Linear {
  Matrix weight;            // [outputs][inputs]
  std::vector<float> bias;  // may be empty
};

enum class Activation { kSilu, kGeluTanh };

// activation(input).
struct Activate {
  Activation activation = Activation::kGeluTanh;
};

// activation(gate(input)) * up(input).
struct GatedLinear {
  Linear gate;
  Linear up;
  Activation activation = Activation::kSilu;
};

// Inputs: the rows, and one router logit per expert. Each row goes through the `used` experts with the highest logits
// (ties go to the lower index), and their results are summed with softmax weights.
struct Experts {
  struct Expert {
    Matrix gate, up, down;
  };
  std::vector<Expert> experts;  // alike in shapes and types
  int used = 0;
  bool renormalise = true;  // the softmax is over the chosen experts, rather than over all
  Activation activation = Activation::kSilu;
};

// magnitude * cos(position * frequency) for each frequency, then the sines. No input. Layers share one result.
struct RopeAngles {
  std::vector<float> frequencies;  // radians per position, one per pair of channels
  float magnitude = 1;
};

// Inputs: heads side by side, and RopeAngles. Rotates the leading channels of each head, as many as the angles cover.
struct Rope {
  enum class Pairing { kAdjacent, kHalves };
  int head_width = 0;
  Pairing pairing = Pairing::kHalves;
};

// input * (1 + beta * ln(1 + floor(position / period))).
struct ScaleByPosition {
  float beta = 0;
  int period = 1;
};

// Inputs: keys and values, heads side by side. Appends them to a track. No output.
struct Store {
  int track = 0;
};

// Input: query heads side by side; consecutive heads share a head of the track. Causal attention over the sequence's
// stored rows, this step's included.
struct Attend {
  int track = 0;
  float scale = 1;
  int window = 0;                   // rows that a query sees, its own included; 0 for all
  std::vector<float> alibi_slopes;  // per query head: a score falls by slope * distance. May be empty
};

// The input's rows for the tokens whose output is wanted. Only PlanBuilder::finish adds it.
struct SelectOutputs {};

using Op = std::variant<Lookup, Add, Norm, Linear, Activate, GatedLinear, Experts, RopeAngles, Rope, ScaleByPosition,
                        Store, Attend, SelectOutputs>;

}  // namespace khipu
