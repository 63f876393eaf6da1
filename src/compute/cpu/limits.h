// The best that this machine can do with a number of threads.
#pragma once

#include <string>
#include <string_view>

#include "compute/limits.h"

namespace khipu::cpu {

// With the chosen kernels' instructions for 8-bit integers. It takes about half a second, and up to 512 MiB for that
// long.
Limits measure_limits(int threads);

std::string processor_name();
std::string_view instruction_set_name();

}  // namespace khipu::cpu
