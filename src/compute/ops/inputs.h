// Ops that start a plan. They have no inputs.
#pragma once

#include <optional>
#include <vector>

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

// Rows of a table that hashes of the last few tokens pick, side by side. The hash of the last n is the XOR of each
// one's class times its multiplier, and the heads are shared equally among n = 2, 3 and so on. A given embedding gets
// zeros.
struct NgramLookup {
  struct Head {
    uint64_t first_row = 0;
    uint64_t rows = 0;  // the hash is taken modulo this
  };
  Matrix table;
  std::vector<Head> heads;
  std::vector<uint64_t> multipliers;  // for the token itself, the one before, and so on
  std::vector<int> classes;           // of each token; empty if that is its id
  // Stands for what is before the sequence's start, a given embedding or the boundary, and for those two themselves.
  int filler_class = 0;
  std::optional<int> boundary;  // a token
};

// The embeddings that the step brings.
struct Given {
  int width = 0;
};

}  // namespace khipu
