#include "compute/cuda/arena.h"

#include <gmock/gmock.h>

#include <algorithm>

namespace khipu::cuda {
namespace {

// Has one allocation, in the host's memory.
struct HostGpu : Gpu {
  std::vector<uint8_t> memory;
  GpuProperties description;

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    memory.assign(bytes, 0xff);
    return {std::shared_ptr<void>(), reinterpret_cast<std::byte*>(memory.data())};
  }
  void upload(std::byte* to, std::span<const std::byte> from) override { std::ranges::copy(from, to); }
  void clear(std::byte* to, size_t bytes) override { std::fill_n(to, bytes, std::byte{0}); }

  const GpuProperties& properties() const override { return description; }
  std::span<const Kernel> kernels() const override { return {}; }
  size_t free_bytes() override { return 0; }
  std::shared_ptr<std::byte> allocate_pinned(size_t /*bytes*/) override { return nullptr; }
  void upload_aside(std::byte* /*to*/, std::span<const std::byte> /*from*/) override {}
  void download(std::span<std::byte> /*to*/, const std::byte* /*from*/) override {}
  void copy(std::byte* /*to*/, const std::byte* /*from*/, size_t /*bytes*/) override {}
  std::unique_ptr<Graph> make_graph(std::span<const Launch> /*launches*/) override { return nullptr; }
  void finish() override {}
};

TEST(GpuArena, ACopyIsWrittenToTheEndOfItsLastLoad) {
  HostGpu gpu;
  const GpuShare share{&gpu, "CUDA0", SIZE_MAX};
  Arena arena(share, /*only_counts=*/false);
  for (const auto& [size, loaded] : {std::pair{17, 32}, {32, 32}, {34, 48}}) {
    std::vector<uint8_t> block(size, 7);
    arena.hold(block);
    block.resize(loaded);
    EXPECT_EQ(gpu.memory, block);
  }
}

}  // namespace
}  // namespace khipu::cuda
