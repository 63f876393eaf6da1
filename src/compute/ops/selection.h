// Chooses the rows that sparse attention reads.
#pragma once

namespace khipu {

// Scores the rows of an index track that a token can see, and lists the best blocks of them. A block scores as its best
// row, and a tie goes to the lower block. Inputs: query heads side by side, then the weights and the candidates if
// there are any. A list is `count` 32-bit integers in the place of floats: blocks in ascending order, and then -1.
struct Select {
  static constexpr int kMaxCount = 1 << 16;

  enum class Score {
    kWeighted,  // the sum over the heads of weight * relu(query . key)
    kSummed,    // the same without weights
    kByHead     // query . key, and each head makes a list of its own
  };

  int track = 0;  // of one head, in a float type
  Score score = Score::kWeighted;
  int count = 0;
  int block = 1;   // rows
  int newest = 0;  // so many of the last blocks are always listed, and count as any other
  // If set, only rows of the candidates compete, one by one. Those are an earlier list, of blocks of so many rows.
  int candidate_run = 0;
};

}  // namespace khipu
