// Runs a network over sequences: tokens in, logits and hidden states out.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/devices.h"
#include "engine/feed.h"
#include "engine/gpu_wishes.h"
#include "memory/sequence.h"

namespace khipu {

// Contexts of one model that are given the same one repack its weights once between them.
using SharedWeights = std::shared_ptr<cpu::WeightStore>;
SharedWeights make_shared_weights();

struct ContextOptions {
  int context_length = 0;  // the most tokens in one sequence; nothing is reserved for it
  int step_tokens = 512;   // the most tokens in one step; an encoder's input that is longer has a step to itself
  int step_outputs = 0;    // the most rows of logits from one step; 0: as many as fit 64 MiB
  int threads = 0;         // 0: default_thread_count()
  bool repack = true;      // let the device copy weights into its own layout, when memory allows
  MemoryOptions memory;
  SharedWeights weights;  // may be null
  int step_drafts = 0;    // the most drafts in one step; no more than half its tokens
  GpuWishes gpus;         // for place_model; a context runs its network where that is placed
};

struct DecodeOptions {
  bool hidden_only = false;        // skip the output head
  bool undo_if_cancelled = false;  // rather than keep the tokens of the finished steps
  // For feeds with drafts, which must all fit one step. It is asked once the step's rows have been reported. The others
  // leave no trace.
  KeptDrafts kept_drafts;
};

// Bytes that a context needs beside its weights.
struct ContextSize {
  size_t rows = 0;                    // pages and states; see Context::measure and Context::used
  size_t scratch = 0;                 // a full step
  size_t repacked = 0;                // the weights that repacking would copy; only measure sets it
  std::vector<Devices::GpuUse> gpus;  // likewise; for each of the network's
};

class Context {
 public:
  Context(Network network, const ContextOptions& options);
  ~Context();

  // `rows` is what one sequence of `context_length` tokens holds between steps, with a source as long.
  // It allocates nothing of the sizes that it reports.
  static ContextSize measure(const Network& network, const ContextOptions& options);
  // `rows` is what all sequences hold now.
  ContextSize used() const;

  // An empty sequence, which must not outlive the context.
  Sequence new_sequence() { return Sequence(memory()); }

  // Appends each feed to its sequence, in as few steps as `step_tokens` allows, and reports the wanted rows in order.
  // Throws before any work if a feed breaks a rule of check_feed, or two feeds name one sequence. If memory runs out it
  // throws OutOfMemory, and the sequences are as they were. `cancelled` is asked before each step: if it says yes, the
  // result is false.
  bool decode(std::span<const Feed> feeds, const RowCallback& on_logits, const CancelCheck& cancelled = {},
              const DecodeOptions& options = {});

  // Reports the drafter's logits for the last token of each feed, and changes no sequence. The feeds' rows must be
  // reserved, and their earlier tokens drafted from, one by one, since then. They may have step_drafts() tokens in all.
  void draft(std::span<const Feed> feeds, const RowCallback& on_logits);

  // Reads each feed whole through the encoder, many to a step, and reports the wanted hidden rows in order. If the
  // model has a decoder too, a feed's sequence (which may be null) is emptied and gets the input as its source.
  // If it throws or is cancelled, no sequence changes.
  bool encode(std::span<const Feed> feeds, const RowCallback& on_hidden, const CancelCheck& cancelled = {});

  // Rows of the head plan's input width, end to end, to rows of its output width.
  std::vector<float> run_head(std::span<const float> rows);

  // Reports a diffusion model's logits for hidden states that lie end to end.
  void denoise(std::span<const float> rows, std::span<const float> adapter_scales, const RowCallback& on_logits);

  // Repacking is otherwise spread over the first steps, so that the first token does not wait for it.
  void finish_repacking();
  // Does one step's share of it. False if none was left.
  bool repack_some();

  const Network& network() const;
  const ContextOptions& options() const;  // with `threads` and `context_length` resolved
  int vocabulary_size() const;            // logits in a row
  int step_outputs() const;
  int step_drafts() const;
  Memory& memory();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace khipu
