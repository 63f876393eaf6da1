// Runs a kernel's blocks on the host, a fibre for each thread. Blocks, warps and lanes go in shuffled order, and a warp
// runs as far as it can before the next starts, so a missing barrier gives wrong values. Shared memory starts as NaNs,
// and so does the target of a copy until it is waited for. It says nothing of speed, nor of how a real MMA rounds.
#pragma once

#include <array>
#include <boost/context/fiber.hpp>
#include <deque>
#include <exception>
#include <map>
#include <random>

#include "base/mapping.h"
#include "compute/cuda/kernels/gates.h"

namespace khipu::cuda {

// As a float or a half it is a NaN, and as an index or a pointer it is out of range.
inline constexpr int kPoison = 0xff;

// Poisoned memory that ends where the address space does not go on, so reading past it is a fault.
std::shared_ptr<std::byte> guarded_memory(size_t bytes);

class BlockRunner {
 public:
  static constexpr int kSharedBytes = 163 * 1024;  // an A100's

  // What the lanes of a warp leave for each other.
  struct Exchange {
    std::array<uint32_t, kWarpLanes> words;
    std::array<const std::byte*, kWarpLanes> rows;
    float a[16][16], b[8][16];
  };

  struct Copy {
    std::byte* to;
    const std::byte* from;
    int group;
    int bytes = 16;
  };

  struct GateState {
    int warps = 0, arrived = 0, round = 0;
    std::vector<Copy> copies;
    std::vector<Copy> unawaited;  // of ended rounds: they land only when a warp waits
  };

  enum class Wait { kWarp, kGate, kBlock, kEnd };

  struct Thread {
    int index = 0;
    Wait wait = Wait::kEnd;
    unsigned meetings = 0;  // with its warp
    int groups = 0;         // of copies, that it has ended
    std::vector<Copy> copies;
    boost::context::fiber own, scheduler;
  };

  BlockRunner() : shared_memory_(guarded_memory(kSharedBytes)) {}

  // Throws an Error if the launch or the kernel breaks a rule of the hardware.
  void run(const Launch& launch);

  // For a kernel's threads.
  static BlockRunner& current() { return *running_runner; }
  Thread& thread() const { return *thread_; }
  const Launch& launch() const { return *launch_; }
  Grid block() const { return block_; }
  std::span<std::byte> shared() const { return shared_; }
  void wait_for(Wait others);
  // Each call counts as progress of the block.
  GateState& change_gate(const Gate* gate) {
    ++changes_;
    return gates_[gate];
  }
  GateState& state_of(const Gate* gate);
  // For the warp's next meeting. Two take turns, so that a lane may leave before the others have read.
  Exchange& exchange() { return exchanges_[thread_->index / kWarpLanes][thread_->meetings % 2]; }

 private:
  void add_thread();
  void run_block();
  Wait run_warp(int warp);

  static inline thread_local BlockRunner* running_runner = nullptr;

  std::minstd_rand random_;
  std::shared_ptr<std::byte> shared_memory_;
  std::span<std::byte> shared_;
  std::array<std::array<Exchange, 2>, 32> exchanges_{};
  std::deque<Thread> threads_;
  std::map<const Gate*, GateState> gates_;
  size_t changes_ = 0;
  const Launch* launch_ = nullptr;
  Grid block_;
  Thread* thread_ = nullptr;
  std::exception_ptr failure_;
};

}  // namespace khipu::cuda
