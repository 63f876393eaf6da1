// Ops that write and read tracks. A layer that reads another's rows is an Attend without a Store.
#pragma once

#include <optional>
#include <vector>

#include "base/memory_layout.h"

namespace khipu {

// Inputs: keys and, unless the track's values are in its keys, values; heads side by side. Appends them. No output.
// A strided track takes them only from the tokens that end a group.
struct Store {
  int track = 0;
};

// Which of a gathered track's rows a query reads. The softmax runs over them in their order, whatever their pages.
struct Gathering {
  // Select's result is a second input, with a list for all heads or for each head of the track. Without it, all rows.
  int lists = 1;
  int run = 1;        // entry e of a list stands for rows [e * run, (e + 1) * run), as far as they exist
  bool tail = false;  // also the rows after the last whole run, which the list must not have
  // Before them come the rows in the window of this track, which is alike in widths and types.
  std::optional<int> recent_track;
};

// Input: query heads side by side; consecutive heads share a head of the track. Attends to the sequence's stored rows,
// this step's included: to earlier rows in a sequence's track, and to all rows in a step's or a source's.
struct Attend {
  int track = 0;
  float scale = 1;
  Window window;       // the track's retention, unless that keeps everything
  float soft_cap = 0;  // if set, a scaled score becomes cap * tanh(score / cap)

  // Each of these may be empty. A distance is the row's position less the query's.
  std::vector<float> alibi_slopes;     // per query head: a score falls by slope * |distance|
  std::vector<float> distance_biases;  // [head][2 * reach + 1], for distances from -reach to reach; clamped beyond
  std::vector<float> sinks;            // per query head: a score that joins the softmax and has no value
  bool earlier_only = false;           // it reads no row at or after its own position
  std::optional<Gathering> gathering;  // in place of a window and of distances. A query that reads no row gives zeros

  bool uses_distances() const { return !alibi_slopes.empty() || !distance_biases.empty(); }
};

}  // namespace khipu
