// Kernels that find a GPU's limits. Each leaves a value in `sink` only if it is one that never comes.
#pragma once

#include <cstddef>

namespace khipu::cuda {

inline constexpr int kProbeThreads = 256;

struct ReadProbeTask {
  static constexpr const char* kName = "probe of reading";

  const std::byte* data = nullptr;  // zeros
  size_t bytes = 0;
  float* sink = nullptr;
};

struct MmaProbeTask {
  static constexpr const char* kName = "probe of multiplying";
  static constexpr int kChains = 8;
  static constexpr int kBlockMultiplyAdds = kProbeThreads / 32 * kChains * 16 * 8 * 16;  // in a round

  int rounds = 0;
  float* sink = nullptr;
};

}  // namespace khipu::cuda
