// How a model is run: threads, step size, repacking and GPUs.
#pragma once

#include "cli/flags.h"

namespace khipu {

struct ContextOptions;

// Leaves `context_length` to the caller, who learns it from the loaded model.
void add_compute_flags(Flags& flags, ContextOptions& options);

void add_memory_flag(Flags& flags, size_t& limit);

// Flags of llama.cpp that change nothing here. Each warns if what it asks for does not happen.
// One that the command has already declared is left out. With `always_notice` the others say that they were not needed.
void add_compatibility_flags(Flags& flags, bool always_notice = false);

}  // namespace khipu
