// Finds the GPUs, through a library that is loaded only when they are asked for.
#pragma once

#include "compute/cuda/gpu.h"

namespace khipu::cuda {

struct FoundGpus {
  std::vector<std::unique_ptr<Gpu>> all;
  std::string why_none;
};

// The library is libkhipu-cuda.so beside the program, or the file that KHIPU_CUDA_LIBRARY names.
const FoundGpus& find_gpus();

// As llama.cpp calls it.
inline std::string gpu_name(size_t index) { return "CUDA" + std::to_string(index); }
// Throws if no GPU has the name.
size_t gpu_index(const std::string& name);

}  // namespace khipu::cuda
