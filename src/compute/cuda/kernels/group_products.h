// MMAs of a warp's tile of weights by many tokens in shared memory. With sm_90a, four warps make them together, as
// wgmma, and go on while they run. Elsewhere they are plain MMAs. Both must give the same bits, which the selftest
// checks.
#pragma once

#include "compute/cuda/kernels/hardware.h"
#include "compute/cuda/tasks/tiles.h"

namespace khipu::cuda {

// An octet of each run, for the two MMAs that take it.
struct OctetFragments {
  FourWords halves[2];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#define KHIPU_SUMS_1(at) \
  "+f"(sums[at].values[0]), "+f"(sums[at].values[1]), "+f"(sums[at].values[2]), "+f"(sums[at].values[3])
#define KHIPU_SUMS_4(at) KHIPU_SUMS_1(at), KHIPU_SUMS_1(at + 1), KHIPU_SUMS_1(at + 2), KHIPU_SUMS_1(at + 3)
#define KHIPU_FIRST_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define KHIPU_FIRST_32 KHIPU_FIRST_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define KHIPU_FIRST_64                                                               \
  KHIPU_FIRST_32                                                                     \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define KHIPU_WGMMA(tokens, operands, ...)                                                             \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #tokens "k16.f32.f16.f16 " operands ", 1, 1, 1, 0;" \
               : __VA_ARGS__                                                                           \
               : "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "l"(b))

template <int Tiles>
KHIPU_DEVICE void start_wgmma(const FourWords& a, uint64_t b, MmaSums (&sums)[Tiles]) {
  if constexpr (Tiles == 4) {
    KHIPU_WGMMA(32, "{" KHIPU_FIRST_16 "}, {%16, %17, %18, %19}, %20", KHIPU_SUMS_4(0));
  } else if constexpr (Tiles == 8) {
    KHIPU_WGMMA(64, "{" KHIPU_FIRST_32 "}, {%32, %33, %34, %35}, %36", KHIPU_SUMS_4(0), KHIPU_SUMS_4(4));
  } else {
    static_assert(Tiles == 16);
    KHIPU_WGMMA(128, "{" KHIPU_FIRST_64 "}, {%64, %65, %66, %67}, %68", KHIPU_SUMS_4(0), KHIPU_SUMS_4(4),
                KHIPU_SUMS_4(8), KHIPU_SUMS_4(12));
  }
}

// Keeps the compiler from moving other uses of the sums past this point.
template <int Tiles>
KHIPU_DEVICE void pin(MmaSums (&sums)[Tiles]) {
#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile) asm volatile("" : KHIPU_SUMS_1(tile)::"memory");
}

template <int Tiles>
KHIPU_DEVICE void start_products(OctetFragments weights, const std::byte* tokens, int octet, int /*live_tiles*/,
                                 MmaSums (&sums)[Tiles]) {
  // A descriptor counts in 16 bytes: the address, an unused 1, how far apart tiles are, and then the swizzle's code.
  constexpr uint64_t kLayout = 1U << 16 | uint64_t{kStepTokenBytes / 16} << 32 | uint64_t{1} << 62;
  const uint32_t first = shared_address(tokens) / 16 + RoundedRows::place_of(false, 0, 0, 4 * octet) / 16;
#pragma unroll
  for (int word = 0; word < 8; ++word) asm volatile("" : "+r"(weights.halves[word / 4].words[word % 4]));
  pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  start_wgmma(weights.halves[0], kLayout | first, sums);
  start_wgmma(weights.halves[1], kLayout | (first + 2), sums);
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int Unfinished, int Tiles>
KHIPU_DEVICE void wait_for_products(MmaSums (&sums)[Tiles]) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Unfinished) : "memory");
  pin(sums);
}

#else

// `tokens` is a step of them, aligned to 1,024 bytes. The sums of tiles past the live ones become unspecified.
template <int Tiles>
KHIPU_DEVICE void start_products(const OctetFragments& weights, const std::byte* tokens, int octet, int live_tiles,
                                 MmaSums (&sums)[Tiles]) {
  const std::byte* row = tokens + RoundedRows::place_of(false, lane_index() % 8, 0, 4 * octet + lane_index() / 8);
#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile) {
    if (tile % 2 == 0 && tile >= live_tiles) break;
    const FourWords halves = load_matrices(row + tile * kStepTokenBytes);
    multiply_matrices(weights.halves[0], halves.words[0], halves.words[1], sums[tile]);
    multiply_matrices(weights.halves[1], halves.words[2], halves.words[3], sums[tile]);
  }
}

// Until all but the last `Unfinished` calls are done with their tokens. The sums may be touched only if that is 0.
template <int Unfinished, int Tiles>
KHIPU_DEVICE void wait_for_products(MmaSums (&/*sums*/)[Tiles]) {}

#endif

}  // namespace khipu::cuda
