#include "compute/cuda/arena.h"

#include "base/bytes.h"
#include "base/error.h"

namespace khipu::cuda {
namespace {

constexpr size_t kWidestLoad = 16;

}  // namespace

void fail_for_memory(const GpuShare& share, size_t bytes) {
  fail(
      "{} is out of memory: another {} are needed, and {} are free; put fewer layers on it with -ngl, or lower -ub or "
      "-c",
      share.name, format_bytes(bytes), format_bytes(share.gpu->free_bytes()));
}

std::byte* Arena::allocate_bytes(size_t bytes) {
  constexpr size_t kDriverUnit = 512;
  bytes = round_up(std::max<size_t>(bytes, 1), kWidestLoad);
  bytes_ += round_up(bytes, kDriverUnit);
  if (only_counts_) return reinterpret_cast<std::byte*>(this);
  if (all_.emplace_back(gpu().allocate(bytes)) == nullptr) fail_for_memory(share_, bytes);
  return all_.back().get();
}

std::byte* Arena::allocate_zeros(size_t bytes) {
  std::byte* zeros = allocate_bytes(bytes);
  if (!only_counts_) gpu().clear(zeros, bytes);
  return zeros;
}

const std::byte* Arena::hold_bytes(std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  std::byte* copy = allocate_bytes(bytes.size());
  if (only_counts_) return copy;
  gpu().upload(copy, bytes);
  // Kernels load whole words and drop what lies past a block's end. A sanitizer would report that it was never written.
  if (const size_t rest = round_up(bytes.size(), kWidestLoad) - bytes.size(); rest > 0)
    gpu().clear(copy + bytes.size(), rest);
  return copy;
}

}  // namespace khipu::cuda
