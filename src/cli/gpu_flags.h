// Where a model runs: llama.cpp's flags for GPUs.
#pragma once

#include "cli/flags.h"
#include "engine/gpu_wishes.h"

namespace khipu {

void add_gpu_flags(Flags& flags, GpuWishes& wishes);

}  // namespace khipu
