// A forward pass, described once and replayed for every step.
#pragma once

#include <cstddef>
#include <limits>
#include <vector>

#include "compute/adaptation.h"
#include "compute/ops.h"
#include "compute/ops/shapes.h"
#include "compute/track.h"

namespace khipu {

// Which of a step's tokens a node has rows for.
enum class Rows { kAll, kOutputs };

struct Node {
  Op op;
  std::vector<Value> inputs;
  int width = 0;
  Rows rows = Rows::kAll;
  int home = kCpuHome;
  int segment = 0;  // see DevicePart
};

// Its matrices are views: whatever owns them must outlive the plan.
struct Plan {
  std::vector<Node> nodes;  // in order of execution
  int output = 0;           // the node that gives it
  int hidden = 0;           // the node whose rows are the tokens' embeddings, which may be the same
  std::vector<Track> tracks;
  std::shared_ptr<const Adapters> adapters;  // may be null

  // What a step may hold.
  int input_width = 0;  // of an embedding given in place of a token
  int known_tokens = std::numeric_limits<int>::max();
  int known_positions = kMaxPosition + 1;
  bool allows_gaps = true;  // between positions

  int output_width() const { return nodes[output].width; }
  int hidden_width() const { return nodes[hidden].width; }
};

// Builds a model's plans one after another. They share its tracks and states.
class PlanBuilder {
 public:
  // Returns the index for Store and Attend. Throws if the types cannot hold rows of these widths.
  int add_track(Track track);
  // Floats that each sequence owns, zero at its start. Returns their offset in the sequence's state.
  size_t add_state(size_t floats);

  // Throws if the inputs' widths do not fit the op.
  template <class Kind>
  Value add(Kind op, const std::vector<Value>& inputs = {}) {
    const int width = result_width(op, Shapes(inputs, tracks_));
    return append(std::make_shared<const Kind>(std::move(op)), inputs, width);
  }

  // Drops what neither memory nor `output` depends on, and confines what memory does not depend on to the wanted rows:
  // a prompt token skips the output head and most of the last layer without the model asking for it.
  // `hidden` is `output` or something that it depends on. Values of this plan mean nothing to the next.
  Plan finish(Value output, Value hidden);
  Plan finish(Value output) { return finish(output, output); }

  // For two plans that share nodes. It keeps the description, and takes on the writing of memory only from the nodes
  // in [first, end), as counted by described().
  Plan cut(Value output, Value hidden, size_t first, size_t end);
  size_t described() const { return nodes_.size(); }
  void clear() { nodes_.clear(); }

  const MemoryLayout& memory() const { return memory_; }

 private:
  Value append(Op&& op, const std::vector<Value>& inputs, int width);

  std::vector<Node> nodes_;
  std::vector<Track> tracks_;
  MemoryLayout memory_;
};

}  // namespace khipu
