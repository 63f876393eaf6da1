// The shape of what one owner has in the cache, with its memory and its disk laid over each other. It tells no text.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "base/token.h"

namespace khipu {

// A run of tokens that the same texts share, and that is kept in one way. Places are counts of tokens.
struct Cord {
  struct Knot {
    int place = 0;
    bool in_memory = false;  // otherwise only on disk
  };

  int parent = -1;  // an earlier cord, which ends where this one starts
  int start = 0, end = 0;
  bool in_memory = false, on_disk = false, in_use = false;
  std::vector<Knot> knots;
};

struct CachePicture {
  std::vector<Cord> cords;
  bool is_whole = true;  // otherwise texts that were used longer ago are left out
};

class CacheSketch {
 public:
  // Of the memory, and again of the disk: a run is at most a page.
  static constexpr int kMaxRuns = 8192;
  static constexpr int kRoot = 0;

  enum Mark { kInMemory = 1, kOnDisk = 2, kInUse = 4 };

  // Adds tokens that follow a place, and gives the place after them.
  int add_run(int after, std::span<const Token> tokens, int marks);
  void add_knot(int place, Mark where) { runs_[place].knots |= where; }
  void leave_out_rest() { is_whole_ = false; }

  CachePicture finish() const;

 private:
  // A split leaves the later half in the same run, so its number stands for the place at its end.
  struct Run {
    std::vector<Token> tokens;
    std::map<Token, int> next;
    int marks = 0, knots = 0;
  };

  std::vector<Run> runs_{1};
  bool is_whole_ = true;
};

}  // namespace khipu
