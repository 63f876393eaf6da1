// The best that this machine can do with a number of threads.
#pragma once

#include <string>
#include <string_view>

namespace khipu::cpu {

// Each is a rate per second.
struct Limits {
  double bytes = 0;          // read from main memory
  double multiply_adds = 0;  // of 8-bit integers, with the chosen kernels' instructions
};

// Takes about half a second, and up to 512 MiB for that long.
Limits measure_limits(int threads);

std::string processor_name();
std::string_view instruction_set_name();

}  // namespace khipu::cpu
