#include "base/error.h"
#include "engine/context_state.h"

namespace khipu {
namespace {

// One call's way through its feeds.
class Decoding {
 public:
  Decoding(std::span<const Feed> feeds, StepBuilder& builder) : feeds_(feeds), builder_(builder) {}

  bool done() {
    while (feed_ < feeds_.size() && taken_ == feeds_[feed_].tokens.size()) ++feed_, taken_ = 0;
    return feed_ == feeds_.size();
  }

  // Reserves as much of the feeds as a step has room for.
  void fill_step() {
    builder_.clear();
    contents_.clear();
    while (!done()) {
      const Feed& feed = feeds_[feed_];
      const size_t count = builder_.room_for(feed, taken_);
      if (count == 0) break;
      reserve(feed, {feed_, taken_, count});
      taken_ += count;
    }
  }

  // A step cannot fail once it is reserved, so a call of one step needs no copy of the sequences, and a lone token
  // costs no copy of its state. Forks taken after the reservation would share the pages about to be written.
  void keep_originals_unless_one_step(StepLimits limits) {
    size_t tokens = 0;
    size_t outputs = 0;
    for (const Feed& feed : feeds_) {
      tokens += feed.tokens.size();
      for (size_t token = 0; token < feed.tokens.size(); ++token) outputs += feed.wants(token) ? 1 : 0;
    }
    if (tokens <= static_cast<size_t>(limits.tokens) && outputs <= static_cast<size_t>(limits.outputs)) return;
    originals_.reserve(feeds_.size());
    for (const Feed& feed : feeds_) originals_.push_back(*feed.sequence);
  }

  void commit_step() {
    for (size_t index = 0; const Chunk& chunk : builder_.chunks()) {
      const Feed& feed = feeds_[chunk.feed];
      feed.sequence->commit(feed.tokens.subspan(chunk.first, chunk.count), contents_[index++]);
    }
  }

  void undo() {
    for (const Feed& feed : feeds_) feed.sequence->release_reserved();
    for (size_t index = 0; index < originals_.size(); ++index) *feeds_[index].sequence = std::move(originals_[index]);
  }

 private:
  void reserve(const Feed& feed, Chunk chunk) {
    Sequence& sequence = *feed.sequence;
    sequence.reserve(feed_positions(feed, chunk.first, chunk.count, sequence.next_position()));
    builder_.add(feed, chunk,
                 {.rows = sequence.length() + static_cast<int>(chunk.count),
                  .positions = sequence.positions().data(),
                  .earlier_tokens = sequence.tokens(),
                  .new_tokens = &feed.tokens[chunk.first],
                  .source_rows = sequence.source() ? sequence.source()->rows : 0,
                  .state = reinterpret_cast<float*>(sequence.state().get())});
    for (int table = 0; table < sequence.memory().tables(); ++table) builder_.add_table(sequence.pages(table));
    contents_.push_back(feed_contents(feed, chunk.first, chunk.count));
  }

  std::span<const Feed> feeds_;
  StepBuilder& builder_;
  size_t feed_ = 0;
  size_t taken_ = 0;  // of that feed's tokens
  std::vector<Sequence> originals_;
  std::vector<std::vector<uint64_t>> contents_;  // of each chunk
};

}  // namespace

bool Context::decode(std::span<const Feed> feeds, const RowCallback& on_logits, const CancelCheck& cancelled,
                     DecodeOptions options) {
  State& state = *state_;
  if (!state.decoder) fail("this model is an encoder: it embeds text, and cannot continue it");
  const Plan& plan = *state.network.decoder;
  state.check_sequences(feeds);
  for (const Feed& feed : feeds) {
    if (feed.sequence == nullptr) fail("tokens to decode need a sequence");
    if (state.encoder && !feed.sequence->source()) fail("this model decodes only after its input has been encoded");
    check_feed(feed, plan, feed.sequence->length(), feed.sequence->next_position(), state.options.context_length);
  }

  StepBuilder& builder = state.decoder->builder;
  builder.step().hidden_only = options.hidden_only;
  Decoding decoding(feeds, builder);
  try {
    decoding.keep_originals_unless_one_step(builder.limits());
    while (!decoding.done()) {
      if (cancelled && cancelled()) {
        if (options.undo_if_cancelled) decoding.undo();
        return false;
      }
      decoding.fill_step();
      const StepResult result = state.run(*state.decoder);
      decoding.commit_step();
      builder.report(result, options.hidden_only ? 0 : plan.output_width(), plan.hidden_width(), on_logits);
    }
  } catch (...) {
    decoding.undo();
    throw;
  }
  return true;
}

}  // namespace khipu
