#include "compute/cuda/emulator/block_runner.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/bytes.h"
#include "base/error.h"

namespace khipu::cuda {
namespace {

constexpr int kMaxGridSide = 65535;  // for y and z

std::vector<int> shuffled(int count, std::minstd_rand& random) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  return order;
}

}  // namespace

std::shared_ptr<std::byte> guarded_memory(size_t bytes) {
  const size_t page = getpagesize(), usable = round_up(bytes, page);
  const auto mapping = std::make_shared<Mapping>(Mapping::anonymous(usable + page));
  std::memset(mapping->data(), kPoison, usable);
  if (mprotect(mapping->data() + usable, page, PROT_NONE) != 0) fail("cannot guard memory: {}", errno_text());
  return {mapping, mapping->data() + usable - round_up(bytes, 16)};
}

void BlockRunner::add_thread() {
  Thread& thread = threads_.emplace_back();
  thread.index = static_cast<int>(threads_.size()) - 1;
  thread.own = boost::context::fiber([this, &thread](boost::context::fiber&& scheduler) -> boost::context::fiber {
    thread.scheduler = std::move(scheduler);
    while (true) {
      try {
        reinterpret_cast<void (*)(const void*)>(const_cast<void*>(launch_->kernel->entry))(launch_->task.data());
      } catch (const Error&) {
        failure_ = std::current_exception();
      }
      wait_for(Wait::kEnd);
    }
  });
}

void BlockRunner::wait_for(Wait others) {
  Thread& thread = *thread_;
  thread.wait = others;
  thread.meetings += others == Wait::kWarp ? 1 : 0;
  thread.scheduler = std::move(thread.scheduler).resume();
}

BlockRunner::Wait BlockRunner::run_warp(int warp) {
  while (true) {
    const unsigned draw = random_();
    Wait first = Wait::kEnd;
    for (unsigned turn = 0; turn < kWarpLanes; ++turn) {
      thread_ = &threads_[warp * kWarpLanes + (turn * (draw | 1) ^ draw >> 8) % kWarpLanes];
      thread_->own = std::move(thread_->own).resume();
      if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
      if (turn == 0) first = thread_->wait;
      if (thread_->wait != first) fail("the lanes of a warp do not meet at the same barrier");
    }
    if (first != Wait::kWarp) return first;
  }
}

void BlockRunner::run_block() {
  std::memset(shared_.data(), kPoison, shared_.size());
  for (int index = 0; index < launch_->kernel->threads; ++index) {
    threads_[index].meetings = 0;
    threads_[index].copies.clear();
  }
  gates_.clear();
  const int warps = launch_->kernel->threads / kWarpLanes;
  std::vector<Wait> waits(warps, Wait::kGate);
  const auto all_at = [&](Wait wait) { return std::ranges::count(waits, wait) == warps; };
  while (!all_at(Wait::kEnd)) {
    if (all_at(Wait::kBlock)) waits.assign(warps, Wait::kGate);
    const size_t changes = changes_;
    for (const int warp : shuffled(warps, random_)) {
      if (waits[warp] != Wait::kGate) continue;
      waits[warp] = run_warp(warp);
      changes_ += waits[warp] == Wait::kGate ? 0 : 1;
    }
    if (changes == changes_) fail("some warps wait at a barrier that others never reach");
  }
}

BlockRunner::GateState& BlockRunner::state_of(const Gate* gate) {
  const auto found = gates_.find(gate);
  if (found == gates_.end()) fail("a gate is used before it is set up");
  return found->second;
}

void BlockRunner::run(const Launch& launch) try {
  const Grid grid = launch.grid;
  if (std::min({grid.x, grid.y, grid.z}) < 1 || std::max(grid.y, grid.z) > kMaxGridSide ||
      launch.shared_bytes > kSharedBytes) {
    fail("a grid of {} by {} by {} with {} bytes of shared memory cannot start", grid.x, grid.y, grid.z,
         launch.shared_bytes);
  }
  running_runner = this;
  launch_ = &launch;
  shared_ = std::span(shared_memory_.get(), kSharedBytes).last(round_up(launch.shared_bytes, 16));
  while (std::ssize(threads_) < launch.kernel->threads) add_thread();
  for (const int block : shuffled(grid.x * grid.y * grid.z, random_)) {
    block_ = {block % grid.x, block / grid.x % grid.y, block / grid.x / grid.y};
    run_block();
  }
} catch (const Error& broken) {
  threads_.clear();
  fail("in the kernel \"{}\", {}", launch.kernel->name, broken.what());
}

}  // namespace khipu::cuda
