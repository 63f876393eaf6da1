// Barriers in shared memory, at which warps arrive without waiting, and copies that hold them shut. Without nvcc these
// are declarations, which emulator/ defines. All the lanes of a warp make each call together.
#pragma once

#include "compute/cuda/kernels/hardware.h"

namespace khipu::cuda {

// A round ends when so many warps have arrived, and the copies that they started for it before that are done.
struct Gate {
  uint64_t state;
};

#ifdef __CUDACC__

KHIPU_DEVICE void set_up(Gate* gate, int warps) {
  if (lane_index() == 0)
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(gate)), "r"(warps) : "memory");
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

KHIPU_DEVICE void arrive_at(Gate* gate) {
  sync_warp();
  if (lane_index() == 0) asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(gate)) : "memory");
}

KHIPU_DEVICE void wait_at(Gate* gate, int round) {
#if __CUDA_ARCH__ >= 900
#define KHIPU_TEST_GATE "mbarrier.try_wait.parity.shared.b64"
#else
#define KHIPU_TEST_GATE "mbarrier.test_wait.parity.shared.b64"
#endif
  asm volatile("{ .reg .pred open; AGAIN: " KHIPU_TEST_GATE
               " open, [%0], %1; @!open bra AGAIN; }" ::"r"(shared_address(gate)),
               "r"(round & 1)
               : "memory");
#undef KHIPU_TEST_GATE
}

KHIPU_DEVICE void start_copy(std::byte* shared, const std::byte* global, int bytes, Gate* gate) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  sync_warp();
  if (lane_index() == 0) {
    asm volatile(
        "mbarrier.expect_tx.shared.b64 [%3], %2;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
            shared_address(shared)),
        "l"(global), "r"(bytes), "r"(shared_address(gate))
        : "memory");
  }
#else
  sync_warp();
  for (int at = 16 * lane_index(); at < bytes; at += 16 * kWarpLanes) start_copy_of_16(shared + at, global + at);
  asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(shared_address(gate)) : "memory");
#endif
}

#else

// Other warps may use it after a barrier.
void set_up(Gate* gate, int warps);
void arrive_at(Gate* gate);
// Until that round has ended. The gate must not be further than in the next.
void wait_at(Gate* gate, int round);
// Of a multiple of 16 aligned bytes.
void start_copy(std::byte* shared, const std::byte* global, int bytes, Gate* gate);

#endif

}  // namespace khipu::cuda
