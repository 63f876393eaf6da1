// Ops that start a plan. They have no inputs.
#pragma once

#include "formats/tensor_type.h"

namespace khipu {

// A row of a table, times `factor`.
struct Lookup {
  enum class Key {
    kInput,  // the token's id. An embedding given in its place is taken as it is, without the factor
    kToken,  // the token's id, or 0 for a given embedding
    kPosition,
    kSegment  // 1 in the second text of a pair, if the table has such a row; else 0
  };
  Matrix table;
  Key key = Key::kInput;
  float factor = 1;
  bool optional = false;  // a key past the table's end is no error, and reads row 0
};

// The embeddings that the step brings.
struct Given {
  int width = 0;
};

}  // namespace khipu
