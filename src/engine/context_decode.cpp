#include "base/error.h"
#include "engine/context_state.h"

namespace khipu {
namespace {

// The chunk's rows have been reserved.
void add_to_step(StepBuilder& builder, const Feed& feed, Chunk chunk, size_t read_before, int drafts) {
  const Sequence& sequence = *feed.sequence;
  builder.add(feed, chunk,
              {.rows = sequence.length() + static_cast<int>(chunk.first + chunk.count - read_before),
               .positions = sequence.positions().data(),
               .earlier_tokens = sequence.tokens(),
               .new_tokens = &feed.tokens[read_before],
               .source_rows = sequence.source() ? sequence.source()->rows : 0,
               .state = reinterpret_cast<float*>(sequence.state().get()),
               .drafts = drafts});
  for (int table = 0; table < sequence.memory().tables(); ++table) builder.add_table(sequence.pages(table));
}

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
      drafts_ += feed.drafts;
      tokens += feed.tokens.size();
      for (size_t token = 0; token < feed.tokens.size(); ++token) outputs += feed.wants(token) ? 1 : 0;
    }
    const bool fits = tokens <= static_cast<size_t>(limits.tokens) && outputs <= static_cast<size_t>(limits.outputs);
    if (fits && drafts_ <= limits.drafts) return;
    if (drafts_ > 0) fail("{} tokens with {} drafts do not fit one step", tokens, drafts_);
    originals_.reserve(feeds_.size());
    for (const Feed& feed : feeds_) originals_.push_back(*feed.sequence);
  }

  void commit_step() {
    for (size_t index = 0; const Chunk& chunk : builder_.chunks()) {
      const Feed& feed = feeds_[chunk.feed];
      feed.sequence->commit(feed.tokens.subspan(chunk.first, chunk.count - feed.drafts), contents_[index++]);
    }
  }

  // Their rows are written already, but no state has seen them.
  void commit_drafts(Device& device, const KeptDrafts& kept_drafts) {
    if (drafts_ == 0) return;
    std::vector<int> counts;
    for (const Chunk& chunk : builder_.chunks())
      counts.push_back(std::min(kept_drafts(chunk.feed), feeds_[chunk.feed].drafts));
    device.keep_drafts(counts);
    for (size_t index = 0; const Chunk& chunk : builder_.chunks()) {
      const Feed& feed = feeds_[chunk.feed];
      feed.sequence->commit(feed.tokens.last(feed.drafts).first(counts[index++]));
      feed.sequence->release_reserved();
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
    add_to_step(builder_, feed, chunk, chunk.first, feed.drafts);
    contents_.push_back(feed_contents(feed, chunk.first, chunk.count));
  }

  std::span<const Feed> feeds_;
  StepBuilder& builder_;
  size_t feed_ = 0;
  size_t taken_ = 0;  // of that feed's tokens
  int drafts_ = 0;
  std::vector<Sequence> originals_;
  std::vector<std::vector<uint64_t>> contents_;  // of each chunk
};

}  // namespace

bool Context::decode(std::span<const Feed> feeds, const RowCallback& on_logits, const CancelCheck& cancelled,
                     const DecodeOptions& options) {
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
      decoding.commit_drafts(*state.decoder->device, options.kept_drafts);
    }
  } catch (...) {
    decoding.undo();
    throw;
  }
  return true;
}

void Context::draft(std::span<const Feed> feeds, const RowCallback& on_logits) {
  State& state = *state_;
  if (!state.draft) fail("nothing drafts for this model");
  const DraftPlan& draft = *state.network.draft;
  StepBuilder& builder = state.draft->builder;
  builder.clear();
  for (size_t index = 0; index < feeds.size(); ++index) {
    const Feed& feed = feeds[index];
    const Sequence& sequence = *feed.sequence;
    check_feed(feed, *state.network.decoder, sequence.length(), sequence.next_position(), state.options.context_length);
    const size_t count = draft.has_state ? feed.tokens.size() : 1;
    const size_t first = feed.tokens.size() - count;
    if (builder.room_for(feed, first) < count) fail("a step has no room for {} more drafts", count);
    add_to_step(builder, feed, {index, first, count}, 0, static_cast<int>(count));
    if (draft.keeps_position) builder.step().tokens.back().position = sequence.next_position();
  }
  builder.report(state.run(*state.draft), draft.plan.output_width(), 0, on_logits);
}

}  // namespace khipu
