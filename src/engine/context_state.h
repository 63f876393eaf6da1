// What the files that implement Context share.
#pragma once

#include <optional>

#include "engine/context.h"
#include "engine/step_builder.h"

namespace khipu {

struct Context::State {
  // A plan on its device.
  struct Runner {
    Runner(Devices& devices, const Plan& plan, StepLimits limits, const ContextOptions& options);

    std::unique_ptr<Device> device;
    StepBuilder builder;
  };

  State(Network described, const ContextOptions& given);

  StepResult run(Runner& runner);
  // For a plan that takes nothing but given rows, which lie end to end.
  void run_on_rows(Runner& runner, const Plan& plan, Feed feed, const RowCallback& on_row);
  // Throws if a sequence is another context's, or is named twice.
  void check_sequences(std::span<const Feed> feeds) const;

  const Network network;
  const ContextOptions options;
  Devices devices;
  Memory memory;
  std::optional<Runner> encoder, decoder, head, draft, denoising_head;
  bool gave_output = false;
  int repacked_shares = 0;
};

}  // namespace khipu
