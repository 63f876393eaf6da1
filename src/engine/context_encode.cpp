#include <deque>

#include "base/bytes.h"
#include "base/error.h"
#include "engine/context_state.h"
#include "memory/digest.h"

namespace khipu {
namespace {

std::vector<Page> take_pages(Memory& memory, int table, size_t rows) {
  std::vector<Page> pages(memory.layout().tables[table].page_bytes == 0 ? 0 : divide_up<size_t>(rows, kPageRows));
  for (Page& page : pages) page = memory.take_for_step(table);
  return pages;
}

// What an input holds while its step runs.
struct Input {
  Input(const Feed& feed, Memory& memory)
      : positions(feed_positions(feed, 0, feed.tokens.size(), 0)),
        pages(take_pages(memory, kStepTable, positions.size())) {
    source.rows = static_cast<int>(positions.size());
    source.digest = digest_bytes(std::as_bytes(std::span(positions)), digest_bytes(std::as_bytes(feed.tokens)));
    source.digest = digest_bytes(std::as_bytes(feed.embeddings), source.digest);
    source.pages = take_pages(memory, kSourceTable, source.rows);
    positions.resize(round_up(source.rows, kPageRows));
  }

  std::vector<int> positions;
  std::vector<Page> pages;
  Source source;
};

}  // namespace

bool Context::encode(std::span<const Feed> feeds, const RowCallback& on_hidden, const CancelCheck& cancelled) {
  State& state = *state_;
  if (!state.encoder) fail("this model has no encoder");
  const Plan& plan = *state.network.encoder;
  state.check_sequences(feeds);
  for (const Feed& feed : feeds) {
    if (feed.tokens.empty()) fail("an encoder's input cannot be empty");
    check_feed(feed, plan, 0, 0, state.options.context_length);
  }

  StepBuilder& builder = state.encoder->builder;
  std::vector<std::pair<Sequence*, Sequence>> sourced;
  for (size_t next = 0; next < feeds.size();) {
    if (cancelled && cancelled()) return false;
    builder.clear();
    std::deque<Input> inputs;
    for (size_t tokens = 0; next < feeds.size(); ++next) {
      const Feed& feed = feeds[next];
      tokens += feed.tokens.size();
      if (!inputs.empty() && tokens > static_cast<size_t>(state.options.step_tokens)) break;
      const Input& input = inputs.emplace_back(feed, state.memory);
      builder.add(feed, {next, 0, feed.tokens.size()},
                  {.rows = input.source.rows, .positions = input.positions.data()});
      builder.add_table(input.pages);
      builder.add_table(input.source.pages);
    }
    builder.report(state.run(*state.encoder), 0, plan.hidden_width(), on_hidden);
    for (size_t index = 0; index < inputs.size() && state.decoder; ++index) {
      Sequence* sequence = feeds[builder.chunks()[index].feed].sequence;
      if (sequence == nullptr) continue;
      sourced.emplace_back(sequence, Sequence(state.memory, std::make_shared<Source>(std::move(inputs[index].source))));
    }
  }
  for (auto& [sequence, fresh] : sourced) *sequence = std::move(fresh);
  return true;
}

void Context::State::run_on_rows(Runner& runner, const Plan& plan, Feed feed, const RowCallback& on_row) {
  const size_t values = feed.embeddings.size();
  if (values % plan.input_width != 0) fail("{} values are not rows of {}", values, plan.input_width);
  StepBuilder& builder = runner.builder;
  const std::vector<Token> tokens(values / plan.input_width, kNoToken);
  const std::vector<int> positions(builder.limits().tokens);
  feed.tokens = tokens;
  feed.logits = Feed::Logits::kAll;
  for (size_t first = 0; first < tokens.size();) {
    builder.clear();
    const size_t count = builder.room_for(feed, first);
    builder.add(feed, {0, first, count}, {.rows = static_cast<int>(count), .positions = positions.data()});
    builder.report(run(runner), plan.output_width(), 0, on_row);
    first += count;
  }
}

std::vector<float> Context::run_head(std::span<const float> rows) {
  State& state = *state_;
  if (!state.head) fail("this model has no head for pooled states");
  std::vector<float> result;
  state.run_on_rows(*state.head, *state.network.head, {.embeddings = rows},
                    [&](const LogitsRow& row) { result.insert(result.end(), row.values.begin(), row.values.end()); });
  return result;
}

void Context::denoise(std::span<const float> rows, std::span<const float> adapter_scales,
                      const RowCallback& on_logits) {
  State& state = *state_;
  if (!state.denoising_head) fail("this is no diffusion model");
  state.run_on_rows(*state.denoising_head, state.network.denoising->head,
                    {.embeddings = rows, .adapter_scales = adapter_scales}, on_logits);
}

}  // namespace khipu
