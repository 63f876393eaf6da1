#include "compute/cuda/recurrences.h"

#include "compute/cuda/program.h"

namespace khipu::cuda {

void Recurrences::add(Program& program, const Site& site, size_t state, const Advance& advance) {
  const auto count = [this](int* sequences) { *sequences = static_cast<int>(tables_.step().sequences.size()); };
  const auto describe = [this](Stretch* stretches) {
    for (int index = 0; const StepSequence& sequence : tables_.step().sequences) {
      stretches[index] = {reinterpret_cast<float*>(tables_.state(index)), sequence.first_token, sequence.tokens,
                          sequence.tokens - sequence.drafts};
      ++index;
    }
  };
  Recurrence common{.count = tables_.add<int>("sequences", 1, count),
                    .stretches = tables_.add<Stretch>("stretches", limits_.tokens, describe),
                    .state = home_.pages.offset_in_part(PageKeeper::kState, state * sizeof(float)) / sizeof(float),
                    .result = site.result,
                    .channels = site.width};
  std::ranges::copy(site.inputs, common.inputs);
  if (limits_.drafts > 0) replays_.emplace_back(save_drafts(program, site, common), advance);
  program.add_job(site, [=](Launches& launches, StepSize size) { advance(launches, common, size); });
}

Recurrence Recurrences::save_drafts(Program& program, const Site& site, Recurrence common) {
  const int* places = tables_.add<int>("drafts' places", limits_.tokens, [this](int* place) {
    for (int saved = 0; const StepSequence& sequence : tables_.step().sequences) {
      for (int token = 0; token < sequence.tokens; ++token)
        *place++ = token < sequence.tokens - sequence.drafts ? -1 : saved++;
    }
  });
  for (size_t input = 0; input < site.inputs.size(); ++input) {
    common.inputs[input] = home_.scratch.allocate_rows(limits_.drafts, site.input_width(input));
    program.add_row_work(site, CopyWork{.from = site.inputs[input],
                                        .to = common.inputs[input],
                                        .count = site.input_width(input),
                                        .to_rows = places});
  }
  if (kept_ == nullptr) {
    kept_count_ = home_.scratch.allocate(sizeof(int));
    kept_ = home_.scratch.allocate(limits_.drafts * sizeof(Stretch));
  }
  common.count = reinterpret_cast<const int*>(kept_count_);
  common.stretches = reinterpret_cast<const Stretch*>(kept_);
  common.result = program.temporary_rows(Temporary::kFirst, limits_.drafts, site.width);  // which nothing reads
  return common;
}

void Recurrences::make_replay() {
  Launches launches(*home_.share.gpu);
  for (const auto& [common, advance] : replays_) advance(launches, common, {limits_.drafts, limits_.drafts});
  replay_ = launches.make_graph();
}

void Recurrences::keep_drafts(std::span<const int> counts) {
  std::vector<Stretch> kept;
  std::vector<PageMirror::Wanted> states;
  for (int index = 0, saved = 0; index < std::ssize(counts); ++index) {
    const StepSequence& sequence = tables_.step().sequences[index];
    if (counts[index] > 0) {
      kept.push_back({nullptr, saved, counts[index], counts[index]});
      states.push_back({PageKeeper::kState, reinterpret_cast<std::byte*>(sequence.state)});
    }
    saved += sequence.drafts;
  }
  if (kept.empty() || !replay_) return;
  home_.pages.bring(states);
  for (size_t index = 0; index < kept.size(); ++index) kept[index].state = reinterpret_cast<float*>(states[index].part);
  Gpu& gpu = *home_.share.gpu;
  const auto count = static_cast<int>(kept.size());
  gpu.upload(kept_count_, std::as_bytes(std::span(&count, 1)));
  gpu.upload(kept_, std::as_bytes(std::span(kept)));
  replay_->start();
}

}  // namespace khipu::cuda
