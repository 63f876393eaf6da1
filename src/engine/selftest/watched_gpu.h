#pragma once

#include <set>

#include "compute/cuda/gpu.h"

namespace khipu {

// Notes which kernels a GPU is given. It can also claim another number of multiprocessors, which changes the kernels
// that are chosen for a step, and must change no bit.
class WatchedGpu final : public cuda::Gpu {
 public:
  WatchedGpu(cuda::Gpu& gpu, int processors, std::set<std::string>& launched)
      : gpu_(gpu), properties_(gpu.properties()), launched_(launched) {
    properties_.processors = processors;
  }

  const cuda::GpuProperties& properties() const override { return properties_; }
  std::unique_ptr<cuda::Graph> make_graph(std::span<const cuda::Launch> launches) override {
    for (const cuda::Launch& launch : launches) launched_.insert(launch.kernel->name);
    return gpu_.make_graph(launches);
  }

  std::span<const cuda::Kernel> kernels() const override { return gpu_.kernels(); }
  size_t free_bytes() override { return gpu_.free_bytes(); }
  std::shared_ptr<std::byte> allocate(size_t bytes) override { return gpu_.allocate(bytes); }
  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override { return gpu_.allocate_pinned(bytes); }
  void upload(std::byte* to, std::span<const std::byte> from) override { gpu_.upload(to, from); }
  void upload_aside(std::byte* to, std::span<const std::byte> from) override { gpu_.upload_aside(to, from); }
  void download(std::span<std::byte> to, const std::byte* from) override { gpu_.download(to, from); }
  void copy(std::byte* to, const std::byte* from, size_t bytes) override { gpu_.copy(to, from, bytes); }
  void clear(std::byte* to, size_t bytes) override { gpu_.clear(to, bytes); }
  void finish() override { gpu_.finish(); }

 private:
  cuda::Gpu& gpu_;
  cuda::GpuProperties properties_;
  std::set<std::string>& launched_;
};

}  // namespace khipu
