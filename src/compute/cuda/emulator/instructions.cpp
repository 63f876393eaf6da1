// kernels/hardware.h and gates.h on the host, after NVIDIA's PTX ISA.
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

#include "base/bytes.h"
#include "base/error.h"
#include "base/float16.h"
#include "compute/cuda/emulator/block_runner.h"

namespace khipu::cuda {
namespace {

using Exchange = BlockRunner::Exchange;

BlockRunner& runner() { return BlockRunner::current(); }

// leave(exchange) puts this lane's share there. Returns when all the lanes have.
template <class Leave>
const Exchange& meet(const Leave& leave) {
  Exchange& exchange = runner().exchange();
  leave(exchange);
  sync_warp();
  return exchange;
}

bool is_aligned(const std::byte* address) { return reinterpret_cast<uintptr_t>(address) % 16 == 0; }

void check_shared(const std::byte* sixteen) {
  const std::span<std::byte> shared = runner().shared();
  if (!is_aligned(sixteen) || static_cast<size_t>(sixteen - shared.data()) >= shared.size()) {
    fail("an address is not that of 16 aligned bytes of shared memory");
  }
}

FourWords gather_matrices(const std::byte* row, bool transposed) {
  check_shared(row);
  const Exchange& all = meet([&](Exchange& own) { own.rows[lane_index()] = row; });
  FourWords four{};
  for (int matrix = 0; matrix < 4; ++matrix) {
    for (int half = 0; half < 2; ++half) {
      const int line = lane_index() / 4, along = lane_index() % 4 * 2 + half;
      const std::byte* from = all.rows[8 * matrix + (transposed ? along : line)] + 2 * (transposed ? line : along);
      four.words[matrix] |= uint32_t{load_unaligned<uint16_t>(from)} << 16 * half;
    }
  }
  return four;
}

void widen(HalfPair pair, float* two) {
  two[0] = f16_to_float(pair & 0xffff);
  two[1] = f16_to_float(pair >> 16);
}

}  // namespace

int thread_index() { return runner().thread().index; }
Grid block_index() { return runner().block(); }
int grid_width() { return runner().launch().grid.x; }
std::byte* shared_memory() { return runner().shared().data(); }

void sync_block() { runner().wait_for(BlockRunner::Wait::kBlock); }
void sync_warp() { runner().wait_for(BlockRunner::Wait::kWarp); }

float from_lane_xor(float value, int bits) {
  const Exchange& all = meet([&](Exchange& own) { own.words[lane_index()] = std::bit_cast<uint32_t>(value); });
  return std::bit_cast<float>(all.words[lane_index() ^ bits]);
}

uint32_t lanes_where(bool holds) {
  uint32_t lanes = 0;
  for (const uint32_t bit :
       meet([&](Exchange& own) { own.words[lane_index()] = uint32_t{holds} << lane_index(); }).words)
    lanes |= bit;
  return lanes;
}

int add_atomically(int* total, int term) { return std::exchange(*total, *total + term); }

void start_copy_of_16(std::byte* shared, const std::byte* global) {
  check_shared(shared);
  if (!is_aligned(global)) fail("the source of a copy is not aligned to 16 bytes");
  std::memset(shared, kPoison, 16);
  runner().thread().copies.push_back({shared, global, runner().thread().groups});
}

void start_copy_of_float(float* shared, const float* global) {
  std::memset(shared, kPoison, sizeof(float));
  runner().thread().copies.push_back({reinterpret_cast<std::byte*>(shared), reinterpret_cast<const std::byte*>(global),
                                      runner().thread().groups, sizeof(float)});
}

void end_group_of_copies() { ++runner().thread().groups; }

void wait_for_copies(int unfinished) {
  BlockRunner::Thread& thread = runner().thread();
  std::erase_if(thread.copies, [&](const BlockRunner::Copy& copy) {
    const bool ends = copy.group < thread.groups - unfinished;
    if (ends) std::memcpy(copy.to, copy.from, copy.bytes);
    return ends;
  });
}

void set_up(Gate* gate, int warps) {
  sync_warp();
  if (lane_index() == 0) runner().change_gate(gate) = {.warps = warps};
  sync_warp();
}

void arrive_at(Gate* gate) {
  sync_warp();
  if (BlockRunner::GateState& state = runner().state_of(gate);
      lane_index() == 0 && ++runner().change_gate(gate).arrived == state.warps) {
    state = {state.warps, 0, state.round + 1, {}, std::move(state.copies)};
  }
  sync_warp();
}

void wait_at(Gate* gate, int round) {
  BlockRunner::GateState& state = runner().state_of(gate);
  while (state.round % 2 == round % 2) runner().wait_for(BlockRunner::Wait::kGate);
  for (const BlockRunner::Copy& copy : std::exchange(state.unawaited, {})) std::memcpy(copy.to, copy.from, copy.bytes);
}

void start_copy(std::byte* shared, const std::byte* global, int bytes, Gate* gate) {
  sync_warp();
  if (lane_index() != 0) return;
  check_shared(shared);
  check_shared(shared + bytes - 16);
  if (!is_aligned(global)) fail("the source of a copy is not aligned to 16 bytes");
  std::memset(shared, kPoison, bytes);
  runner().state_of(gate).copies.push_back({shared, global, 0, bytes});
}

FourWords load_matrices(const std::byte* row) { return gather_matrices(row, /*transposed=*/false); }
FourWords load_transposed_matrices(const std::byte* row) { return gather_matrices(row, /*transposed=*/true); }

void multiply_matrices(const FourWords& a, HalfPair b_low, HalfPair b_high, MmaSums& sums) {
  const int line = lane_index() / 4, along = lane_index() % 4 * 2;
  const Exchange& all = meet([&](Exchange& own) {
    for (int word = 0; word < 4; ++word) widen(a.words[word], &own.a[line + word % 2 * 8][along + word / 2 * 8]);
    widen(b_low, &own.b[line][along]);
    widen(b_high, &own.b[line][along + 8]);
  });
  for (int value = 0; value < 4; ++value) {
    float sum = 0;
    for (int depth = 0; depth < 16; ++depth)
      sum += all.a[line + value / 2 * 8][depth] * all.b[along + value % 2][depth];
    sums.values[value] += sum;
  }
}

uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t nibbles) {
  uint32_t picked = 0;
  for (int byte = 0; byte < 4; ++byte)
    picked |= ((low | uint64_t{high} << 32) >> 8 * (nibbles >> 4 * byte & 7) & 255) << 8 * byte;
  return picked;
}

uint32_t word_from(uint32_t low, uint32_t high, int bit) { return (low | uint64_t{high} << 32) >> bit; }
int count_ones(uint32_t bits) { return std::popcount(bits); }

HalfPair to_halves(float first, float second) { return float_to_f16(first) | uint32_t{float_to_f16(second)} << 16; }
float from_half(uint16_t half) { return f16_to_float(half); }

HalfPair multiply_add_halves(HalfPair left, HalfPair right, HalfPair term) {
  const auto half = [&](int shift) {
    return from_half(left >> shift) * from_half(right >> shift) + from_half(term >> shift);
  };
  return to_halves(half(0), half(16));
}

HalfPair subtract_halves(HalfPair left, HalfPair right) { return multiply_add_halves(right, to_halves(-1, -1), left); }

float quick_power_of_two(float exponent) { return exponent < -126 ? 0 : std::exp2(exponent); }

void sine_and_cosine(float half_turns, float& sine, float& cosine) {
  sine = static_cast<float>(std::sin(half_turns * std::numbers::pi));
  cosine = static_cast<float>(std::cos(half_turns * std::numbers::pi));
}

}  // namespace khipu::cuda
