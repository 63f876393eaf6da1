// What kernels use of the hardware, beside gates.h and group_products.h. Without nvcc these are declarations, which
// emulator/ defines.
#pragma once

#include <cstddef>
#include <cstdint>

#include "compute/cuda/gpu.h"

namespace khipu::cuda {

inline constexpr int kWarpLanes = 32;
inline constexpr int kCacheLineBytes = 128;

// Two 16-bit floats, the first in the low bits.
using HalfPair = uint32_t;

struct alignas(8) TwoFloats {
  float first, second;
};

struct alignas(16) FourWords {
  uint32_t words[4];
};

// In an MMA's fragments, a lane holds rows lane / 4 and lane / 4 + 8, at columns 2 * (lane % 4) and the next:
//   A, 16 by 16      the upper row, the lower row, and both again 8 columns on
//   B, 16 by 8       column lane / 4, at those rows, and again 8 rows on
//   sums, 16 by 8    the upper row's two, then the lower row's
struct MmaSums {
  float values[4];
};

#ifdef __CUDACC__

#define KHIPU_DEVICE __device__ __forceinline__

KHIPU_DEVICE int thread_index() { return threadIdx.x; }
KHIPU_DEVICE Grid block_index() { return {int(blockIdx.x), int(blockIdx.y), int(blockIdx.z)}; }
KHIPU_DEVICE int grid_width() { return gridDim.x; }
KHIPU_DEVICE std::byte* shared_memory() {
  extern __shared__ __align__(1024) FourWords shared[];
  return reinterpret_cast<std::byte*>(shared);
}

KHIPU_DEVICE void sync_block() { __syncthreads(); }
KHIPU_DEVICE void sync_warp() { __syncwarp(); }
KHIPU_DEVICE float from_lane_xor(float value, int bits) { return __shfl_xor_sync(~0U, value, bits); }
KHIPU_DEVICE int uniform_warp_index() { return __shfl_sync(~0U, threadIdx.x / kWarpLanes, 0); }
KHIPU_DEVICE uint32_t lanes_where(bool holds) { return __ballot_sync(~0U, holds); }
KHIPU_DEVICE int add_atomically(int* total, int term) { return atomicAdd(total, term); }

KHIPU_DEVICE void wait_for_earlier_launches() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
KHIPU_DEVICE void let_next_launch_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

template <class Item>
KHIPU_DEVICE Item* in_global(Item* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}
KHIPU_DEVICE void prefetch(const std::byte* global) { asm volatile("prefetch.global.L2 [%0];" ::"l"(global)); }

KHIPU_DEVICE uint32_t shared_address(const void* pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }
// It takes no cache hint: with one, ptxas 13.0 can give it an odd register for its descriptor, which traps.
KHIPU_DEVICE void start_copy_of_16(std::byte* shared, const std::byte* global) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)), "l"(global) : "memory");
}
KHIPU_DEVICE void start_copy_of_float(float* shared, const float* global) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(shared)), "l"(global) : "memory");
}
KHIPU_DEVICE void end_group_of_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int Least = 0>
KHIPU_DEVICE void wait_for_copies(int unfinished) {
  if constexpr (Least < 7) {
    if (unfinished > Least) return wait_for_copies<Least + 1>(unfinished);
  }
  asm volatile("cp.async.wait_group %0;" ::"n"(Least) : "memory");
}

KHIPU_DEVICE FourWords load_matrices(const std::byte* row) {
  FourWords four;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(four.words[0]), "=r"(four.words[1]), "=r"(four.words[2]), "=r"(four.words[3])
               : "r"(shared_address(row))
               : "memory");
  return four;
}
KHIPU_DEVICE FourWords load_transposed_matrices(const std::byte* row) {
  FourWords four;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(four.words[0]), "=r"(four.words[1]), "=r"(four.words[2]), "=r"(four.words[3])
               : "r"(shared_address(row))
               : "memory");
  return four;
}
KHIPU_DEVICE void multiply_matrices(const FourWords& a, HalfPair b_low, HalfPair b_high, MmaSums& sums) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums.values[0]), "+f"(sums.values[1]), "+f"(sums.values[2]), "+f"(sums.values[3])
      : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "r"(b_low), "r"(b_high));
}

KHIPU_DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t nibbles) {
  return __byte_perm(low, high, nibbles);
}
KHIPU_DEVICE uint32_t word_from(uint32_t low, uint32_t high, int bit) { return __funnelshift_r(low, high, bit); }
KHIPU_DEVICE int count_ones(uint32_t bits) { return __popc(bits); }

KHIPU_DEVICE HalfPair to_halves(float first, float second) {
  HalfPair pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}
KHIPU_DEVICE float from_half(uint16_t half) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
  return value;
}
KHIPU_DEVICE HalfPair subtract_halves(HalfPair left, HalfPair right) {
  HalfPair pair;
  asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(pair) : "r"(left), "r"(right));
  return pair;
}
KHIPU_DEVICE HalfPair multiply_add_halves(HalfPair left, HalfPair right, HalfPair term) {
  HalfPair pair;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(left), "r"(right), "r"(term));
  return pair;
}

KHIPU_DEVICE float quick_power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}
KHIPU_DEVICE float quick_reciprocal(float value) {
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(value));
  return reciprocal;
}
KHIPU_DEVICE void sine_and_cosine(float half_turns, float& sine, float& cosine) {
  sincospif(half_turns, &sine, &cosine);
}

// Left to itself, ptxas may spill a few registers so that another block fits.
template <class Body>
constexpr int least_blocks() {
  if constexpr (requires { Body::kLeastBlocks; }) return Body::kLeastBlocks;
  return 0;
}

template <class Body>
constexpr bool waits_itself() {
  if constexpr (requires { Body::kWaitsItself; }) return Body::kWaitsItself;
  return false;
}

template <class Body>
__global__ void __launch_bounds__(Body::kThreads, least_blocks<Body>())
    enter(const __grid_constant__ typename Body::Task task) {
  let_next_launch_start();
  if constexpr (!waits_itself<Body>()) wait_for_earlier_launches();
  Body::run(task);
  // The next launch waits only for this one, so this one must not end first, even if it has no work.
  if (blockIdx.x + blockIdx.y + blockIdx.z == 0) wait_for_earlier_launches();
}

#else

#define KHIPU_DEVICE inline

// Blocks have one dimension, and only dynamic shared memory.
int thread_index();
Grid block_index();
int grid_width();
std::byte* shared_memory();

// All the threads of the block, or of the warp, must make each of these calls together.
void sync_block();
void sync_warp();
float from_lane_xor(float value, int bits);
uint32_t lanes_where(bool holds);
// The compiler knows that the lanes agree on this one, and computes what follows from it once for all.
inline int uniform_warp_index() { return thread_index() / kWarpLanes; }

// Returns what was there.
int add_atomically(int* total, int term);

// From sm_90 on, a launch starts while earlier ones still run. Until a thread has waited for them, it may read only
// what no kernel writes, such as weights and the step's tables, and may write only shared memory.
inline void wait_for_earlier_launches() {}
// The compiler cannot tell where a pointer that was itself loaded leads, and would use slower instructions for it.
template <class Item>
Item* in_global(Item* pointer) {
  return pointer;
}
// Into the L2 cache.
inline void prefetch(const std::byte* /*global*/) {}

// Waiting ends all the thread's own groups but the last `unfinished`. Other threads see them after a barrier.
void start_copy_of_16(std::byte* shared, const std::byte* global);
void start_copy_of_float(float* shared, const float* global);
void end_group_of_copies();
void wait_for_copies(int unfinished);

// Four matrices of 8 by 8 halves. Lane l names row l % 8 of matrix l / 8, and gets a word of each as an MMA wants it.
FourWords load_matrices(const std::byte* row);
FourWords load_transposed_matrices(const std::byte* row);
void multiply_matrices(const FourWords& a, HalfPair b_low, HalfPair b_high, MmaSums& sums);

// Each of four nibbles names one of the eight bytes.
uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t nibbles);
// The 32 bits of the two words from `bit` (0 to 31) on.
uint32_t word_from(uint32_t low, uint32_t high, int bit);
int count_ones(uint32_t bits);

HalfPair to_halves(float first, float second);
float from_half(uint16_t half);
HalfPair subtract_halves(HalfPair left, HalfPair right);
HalfPair multiply_add_halves(HalfPair left, HalfPair right, HalfPair term);

// To about 22 bits, but exactly 1 for 0, and 0 for minus infinity.
float quick_power_of_two(float exponent);
inline float quick_reciprocal(float value) { return 1 / value; }
void sine_and_cosine(float half_turns, float& sine, float& cosine);

template <class Body>
void enter(const void* task) {
  Body::run(*static_cast<const typename Body::Task*>(task));
}

#endif

KHIPU_DEVICE int lane_index() { return thread_index() & (kWarpLanes - 1); }
KHIPU_DEVICE int warp_index() { return static_cast<int>(static_cast<unsigned>(thread_index()) / kWarpLanes); }

// A kernel's body has a Task, kThreads and a static run(), and may want kLeastBlocks to fit a multiprocessor. With
// kWaitsItself it calls wait_for_earlier_launches().
template <class Body>
Kernel make_kernel(std::string name) {
  return {std::move(name), Body::kThreads, reinterpret_cast<const void*>(&enter<Body>)};
}

}  // namespace khipu::cuda
