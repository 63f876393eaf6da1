// The ops that fold tokens into a state. Drafts pass through without entering it, and their inputs are saved. Those
// that are kept are then folded in by the same kernels.
#pragma once

#include "compute/cuda/launches.h"
#include "compute/cuda/step_tables.h"
#include "compute/cuda/tasks/scans.h"
#include "compute/site.h"

namespace khipu::cuda {

class Program;

class Recurrences {
 public:
  // Adds the op's launch.
  using Advance = std::function<void(Launches& launches, const Recurrence& common, StepSize size)>;

  Recurrences(Home& home, StepTables& tables, StepLimits limits) : home_(home), tables_(tables), limits_(limits) {}

  // `state` is the op's, in floats.
  void add(Program& program, const Site& site, size_t state, const Advance& advance);
  // Once all have been added.
  void make_replay();
  // See Runnable::keep_drafts.
  void keep_drafts(std::span<const int> counts);

 private:
  Recurrence save_drafts(Program& program, const Site& site, Recurrence common);

  Home& home_;
  StepTables& tables_;
  StepLimits limits_;
  std::vector<std::pair<Recurrence, Advance>> replays_;
  std::byte* kept_count_ = nullptr;
  std::byte* kept_ = nullptr;  // a Stretch for each sequence that keeps any
  std::unique_ptr<Graph> replay_;
};

}  // namespace khipu::cuda
