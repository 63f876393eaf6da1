// Each file of kernels adds its own to the library's list.
#pragma once

#include "compute/cuda/gpu.h"

namespace khipu::cuda {

void add_attention_kernels(std::vector<Kernel>& kernels);
void add_attention_merge_kernels(std::vector<Kernel>& kernels);
void add_convolution_kernels(std::vector<Kernel>& kernels);
void add_float_product_kernels(std::vector<Kernel>& kernels);
void add_grouping_kernels(std::vector<Kernel>& kernels);
void add_head_kernels(std::vector<Kernel>& kernels);
void add_plain_attention_kernels(std::vector<Kernel>& kernels);
void add_probe_kernels(std::vector<Kernel>& kernels);
void add_row_kernels(std::vector<Kernel>& kernels);
void add_scan_kernels(std::vector<Kernel>& kernels);
void add_selection_kernels(std::vector<Kernel>& kernels);
void add_streamed_product_kernels(std::vector<Kernel>& kernels);
void add_tiled_product_kernels(std::vector<Kernel>& kernels, const GpuProperties& gpu);
void add_whole_row_kernels(std::vector<Kernel>& kernels);

// Those that the card has room for.
inline std::vector<Kernel> kernels_for(const GpuProperties& gpu) {
  std::vector<Kernel> kernels;
  for (const auto add :
       {add_attention_kernels, add_attention_merge_kernels, add_convolution_kernels, add_float_product_kernels,
        add_grouping_kernels, add_head_kernels, add_plain_attention_kernels, add_probe_kernels, add_row_kernels,
        add_scan_kernels, add_selection_kernels, add_streamed_product_kernels, add_whole_row_kernels}) {
    add(kernels);
  }
  add_tiled_product_kernels(kernels, gpu);
  return kernels;
}

}  // namespace khipu::cuda
