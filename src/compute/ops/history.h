// Ops that read what recent tokens have stored, in a track of one head whose values are its keys. They have no inputs.
#pragma once

#include <vector>

namespace khipu {

// Compresses each group of tokens into one row, which its last token gets. The others get zeros.
//
// A stored row is values, and then as many gates if it is `gated`. For each channel, the result is the values weighted
// by the softmax over the group of gate + bias; without gates, their mean. With `overlaps`, values and gates are twice
// as wide as the result: a group pools their second halves, together with the first halves of the group before.
struct Pool {
  int track = 0;  // of F32
  int group = 0;  // tokens
  bool gated = true;
  bool overlaps = false;
  std::vector<float> biases;  // empty, or [place in the group][gate]
};

// The row of the token before. The first token gets zeros.
struct Recall {
  int track = 0;
};

}  // namespace khipu
