// A GPU's memory that is kept for as long as a context.
#pragma once

#include "base/bytes.h"
#include "compute/cuda/gpu.h"
#include "compute/float_rows.h"
#include "compute/network.h"

namespace khipu::cuda {

// Throws an Error that names the remedies.
[[noreturn]] void fail_for_memory(const GpuShare& share, size_t bytes);

class Arena {
 public:
  // One that only counts gives addresses that must not be used.
  Arena(const GpuShare& share, bool only_counts) : share_(share), only_counts_(only_counts) {}

  template <class Item = std::byte>
  Item* allocate(size_t count) {
    return reinterpret_cast<Item*>(allocate_bytes(count * sizeof(Item)));
  }
  std::byte* allocate_zeros(size_t bytes);
  FloatRows allocate_rows(size_t rows, size_t width) {
    return {allocate<float>(rows * stride_for(width)), stride_for(width)};
  }
  static size_t stride_for(size_t width) { return round_up<size_t>(width, 32); }

  // A copy, or null for no items.
  template <class Item>
  const Item* hold(const std::vector<Item>& items) {
    return reinterpret_cast<const Item*>(hold_bytes(std::as_bytes(std::span(items))));
  }
  const std::byte* hold_bytes(std::span<const std::byte> bytes);

  size_t bytes() const { return bytes_; }
  bool only_counts() const { return only_counts_; }
  Gpu& gpu() const { return *share_.gpu; }

 private:
  std::byte* allocate_bytes(size_t bytes);

  const GpuShare& share_;
  bool only_counts_;
  std::vector<std::shared_ptr<std::byte>> all_;
  size_t bytes_ = 0;
};

}  // namespace khipu::cuda
