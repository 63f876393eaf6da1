// How a diffusion model takes the masks off its reply.
#pragma once

#include "cli/flags.h"
#include "engine/canvas.h"

namespace khipu {

void add_diffusion_flags(Flags& flags, DenoisingOptions& options);

}  // namespace khipu
