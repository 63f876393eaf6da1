// A forward pass, described once and replayed for every step.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <vector>

#include "compute/ops.h"

namespace khipu {

// Rows in a page of a track. Attention's tiles are pages, so this is part of the arithmetic.
inline constexpr int kPageRows = 64;

// What one attention layer keeps for each token.
struct Track {
  int heads = 0;
  int key_width = 0;  // per head
  int value_width = 0;
  TensorType key_type = TensorType::kF16;
  TensorType value_type = TensorType::kF16;

  // A page holds, head after head, the head's keys and then its values.
  size_t head_key_bytes() const { return kPageRows * row_bytes(key_type, key_width); }
  size_t head_bytes() const { return head_key_bytes() + kPageRows * row_bytes(value_type, value_width); }
  size_t page_bytes() const { return heads * head_bytes(); }
};

// The types that keys and values can be stored in.
inline constexpr TensorType kCacheTypes[] = {TensorType::kF32,  TensorType::kF16,  TensorType::kBF16,
                                             TensorType::kQ8_0, TensorType::kQ4_0, TensorType::kQ4_1,
                                             TensorType::kQ5_0, TensorType::kQ5_1, TensorType::kIQ4_NL};

// The result of an op: `width` floats per row.
struct Value {
  int node = -1;
  int width = 0;
};

// Which of a step's tokens a node has rows for.
enum class Rows { kAll, kOutputs };

struct Node {
  Op op;
  std::vector<Value> inputs;
  int width = 0;
  Rows rows = Rows::kAll;
};

// Its matrices are views: whatever owns them must outlive the plan.
struct Plan {
  std::vector<Node> nodes;  // in order of execution; the last gives the logits
  std::vector<Track> tracks;

  int output_width() const { return nodes.back().width; }
  // All tracks share a page table: a page holds each track's part in turn.
  size_t track_offset(int track) const;
  size_t page_bytes() const { return track_offset(static_cast<int>(tracks.size())); }
};

class PlanBuilder {
 public:
  // Returns the index for Store and Attend. Throws if the types cannot hold rows of these widths.
  int add_track(const Track& track);

  // Throws if the inputs' widths do not fit the op.
  Value add(Op op, std::initializer_list<Value> inputs = {});

  // Drops what neither a Store nor `output` depends on, and confines what no Store depends on to the wanted rows: a
  // prompt token skips the output head and most of the last layer without the model asking for it.
  Plan finish(Value output) &&;

 private:
  Plan plan_;
};

}  // namespace khipu
