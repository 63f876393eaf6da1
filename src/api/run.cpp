// Decoding, encoding and embedding. Each keeps its outputs aside until it has succeeded.
#include "api/batch.h"
#include "engine/embedder.h"

using namespace khipu;
using namespace khipu::api;

namespace {

[[noreturn]] void fail_aborted() { fail_with(KHIPU_ABORTED, "the batch's callback aborted it"); }

// Calls engine_call(feeds, on_row), which changes the feeds' sequences all or not at all. They are fed where they lie:
// a copy would make each decode copy a page and a state.
template <class EngineCall>
void run(khipu_context& self, const Batch& batch, Outputs outputs, const EngineCall& engine_call) {
  Sequences fresh;
  std::vector<Feed> feeds;
  for (const Strand& strand : batch.strands) {
    auto place = self.sequences.find(strand.sequence);
    if (place == self.sequences.end()) place = fresh.emplace(strand.sequence, self.empty).first;
    feeds.push_back(strand.feed(&place->second));
  }
  const RowCallback store = [&](const LogitsRow& row) {
    outputs.store(batch.strands[row.feed].indices[row.token], row);
  };
  if (!engine_call(feeds, store)) fail_aborted();
  self.replace(std::move(fresh));
  self.outputs = std::move(outputs);
}

void encode(khipu_context& self, const khipu_batch* given) {
  const Batch batch = read_batch(self, given, BatchUse::kEncode);
  run(self, batch, Outputs(batch.outputs, 0, self.engine.network().encoder->hidden_width()),
      [&](std::span<const Feed> feeds, const RowCallback& store) {
        return self.engine.encode(feeds, store, batch.aborted);
      });
}

void decode(khipu_context& self, const khipu_batch* given) {
  const Batch batch = read_batch(self, given, BatchUse::kDecode);
  const Plan& plan = self.engine.network().main();
  run(self, batch, Outputs(batch.outputs, batch.hidden_only ? 0 : plan.output_width(), plan.hidden_width()),
      [&](std::span<const Feed> feeds, const RowCallback& store) {
        return self.engine.decode(feeds, store, batch.aborted,
                                  {.hidden_only = batch.hidden_only, .undo_if_cancelled = true});
      });
}

Embedder make_embedder(khipu_context& self, khipu_pooling pooling) {
  check_range(pooling, KHIPU_POOLING_DEFAULT, KHIPU_POOLING_RANK, "pooling");
  std::optional<Pooling> chosen;
  if (pooling != KHIPU_POOLING_DEFAULT) chosen = static_cast<Pooling>(pooling - KHIPU_POOLING_NONE);
  return blaming(KHIPU_REFUSED, [&] { return Embedder(self.engine, self.model.readout(), chosen); });
}

}  // namespace

khipu_status khipu_decode(khipu_context* context, const khipu_batch* batch) {
  return with_turn(context,
                   [&](khipu_context& self) { (self.engine.network().decoder ? decode : encode)(self, batch); });
}

khipu_status khipu_encode(khipu_context* context, const khipu_batch* batch) {
  return with_turn(context, [&](khipu_context& self) { encode(self, batch); });
}

khipu_status khipu_embed(khipu_context* context, const khipu_batch* batch, khipu_pooling pooling, int32_t norm) {
  return with_turn(context, [&](khipu_context& self) {
    check_range(norm, KHIPU_NORM_NONE, INT32_MAX, "norm");
    const Embedder embedder = make_embedder(self, pooling);
    const Batch read = read_batch(self, batch, BatchUse::kEmbed);
    std::vector<EmbeddingInput> inputs;
    inputs.reserve(read.strands.size());
    for (const Strand& strand : read.strands) inputs.push_back({strand.tokens, strand.second_segment});
    std::vector<std::vector<float>> vectors = embedder.embed(inputs, read.aborted);
    if (vectors.empty()) fail_aborted();

    std::map<khipu_sequence, std::vector<float>> by_sequence;
    for (size_t input = 0; std::vector<float> & values : vectors) {
      for (size_t start = 0; start < values.size(); start += embedder.width()) {
        normalise(std::span(values).subspan(start, embedder.width()), norm);
      }
      by_sequence[read.strands[input++].sequence] = std::move(values);
    }
    self.outputs = Outputs(std::move(by_sequence));
  });
}
