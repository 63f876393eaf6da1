// The emulator is of use only if it notices the mistakes that a GPU would punish.
#include <gmock/gmock.h>

#include "base/error.h"
#include "compute/cuda/emulator/block_runner.h"

namespace khipu::cuda {
namespace {

constexpr int kCount = 128;

enum class Mistake {
  kNone,
  kNoBarrier,
  kWarpBarrier,
  kNoWait,
  kWaitsForTooFew,
  kEarlyOverwrite,
  kLeavesEarly,
  kMisaligned
};

// Reverses 16-byte items through shared memory, and then clears that.
struct Reversal {
  struct Task {
    Mistake mistake;
    const FourWords* input;
    FourWords* result;
  };
  static constexpr int kThreads = kCount;

  static void run(const Task& task) {
    const int own = thread_index();
    auto* shared = reinterpret_cast<FourWords*>(shared_memory());
    const int astray = task.mistake == Mistake::kMisaligned ? 8 : 0;
    start_copy_of_16(shared_memory() + 16 * own + astray, reinterpret_cast<const std::byte*>(task.input + own));
    end_group_of_copies();
    if (task.mistake != Mistake::kNoWait) wait_for_copies(task.mistake == Mistake::kWaitsForTooFew ? 1 : 0);
    if (task.mistake == Mistake::kLeavesEarly && own >= 100) return;
    if (task.mistake != Mistake::kNoBarrier) task.mistake == Mistake::kWarpBarrier ? sync_warp() : sync_block();
    task.result[own] = shared[kCount - 1 - own];
    if (task.mistake != Mistake::kEarlyOverwrite) sync_block();
    shared[own] = {};
  }
};

template <class Body>
void launch(const typename Body::Task& task, int shared_bytes) {
  const Kernel kernel = make_kernel<Body>("test");
  const std::span<const std::byte> bytes = std::as_bytes(std::span(&task, 1));
  BlockRunner().run({&kernel, {}, shared_bytes, {bytes.begin(), bytes.end()}});
}

int wrong_items(Mistake mistake) {
  std::vector<FourWords> input(kCount), result(kCount);
  for (uint32_t item = 0; item < kCount; ++item) input[item].words[3] = item + 1;
  launch<Reversal>({mistake, input.data(), result.data()}, kCount * 16);
  int wrong = 0;
  for (uint32_t item = 0; item < kCount; ++item) wrong += result[item].words[3] == kCount - item ? 0 : 1;
  return wrong;
}

TEST(Emulator, RunsASoundKernel) { EXPECT_EQ(wrong_items(Mistake::kNone), 0); }

TEST(Emulator, GivesWrongValuesWithoutABarrierOrAWait) {
  using enum Mistake;
  for (const Mistake mistake : {kNoBarrier, kWarpBarrier, kNoWait, kWaitsForTooFew, kEarlyOverwrite}) {
    EXPECT_GE(wrong_items(mistake), kCount / 2) << static_cast<int>(mistake);
  }
}

TEST(Emulator, RefusesWhatTheHardwareForbids) {
  using testing::HasSubstr, testing::ThrowsMessage;
  EXPECT_THAT([] { wrong_items(Mistake::kLeavesEarly); }, ThrowsMessage<Error>(HasSubstr("barrier")));
  EXPECT_THAT([] { wrong_items(Mistake::kMisaligned); }, ThrowsMessage<Error>(HasSubstr("aligned")));
}

// The first warp brings two rounds through one slot, and the second copies them out.
struct Relay {
  struct Task {
    Mistake mistake;
    const FourWords* input;
    FourWords* result;
  };
  static constexpr int kThreads = 2 * kWarpLanes, kBytes = 16 * kWarpLanes;

  static void run(const Task& task) {
    auto* filled = reinterpret_cast<Gate*>(shared_memory() + kBytes);
    Gate* emptied = filled + 1;
    set_up(filled + warp_index(), task.mistake == Mistake::kLeavesEarly ? 2 : 1);
    sync_block();
    for (int round = 0; round < 2; ++round) {
      if (warp_index() == 0) {
        if (round > 0) wait_at(emptied, round - 1);
        start_copy(shared_memory(), reinterpret_cast<const std::byte*>(task.input) + round * kBytes, kBytes, filled);
        arrive_at(filled);
      } else {
        if (round == 0 || task.mistake != Mistake::kNoWait) wait_at(filled, round);
        task.result[round * kWarpLanes + lane_index()] = reinterpret_cast<FourWords*>(shared_memory())[lane_index()];
        if (round == 0) arrive_at(emptied);
      }
    }
  }
};

int wrongly_relayed(Mistake mistake) {
  std::vector<FourWords> input(Relay::kThreads), result(Relay::kThreads);
  for (uint32_t item = 0; item < Relay::kThreads; ++item) input[item].words[0] = item + 1;
  launch<Relay>({mistake, input.data(), result.data()}, Relay::kBytes + 16);
  int wrong = 0;
  for (uint32_t item = 0; item < Relay::kThreads; ++item) wrong += result[item].words[0] == item + 1 ? 0 : 1;
  return wrong;
}

TEST(Emulator, HoldsACopyBackUntilItsGateIsWaitedAt) {
  EXPECT_EQ(wrongly_relayed(Mistake::kNone), 0);
  EXPECT_EQ(wrongly_relayed(Mistake::kNoWait), kWarpLanes);
}

TEST(Emulator, RefusesAGateThatNeverOpens) {
  EXPECT_THAT([] { wrongly_relayed(Mistake::kLeavesEarly); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("never reach")));
}

// Where CUTLASS's MMA_Traits for SM80_16x8x16 put a lane's values: strides for lane % 4 and lane / 4, and then for each
// bit of the value's number. The offsets are row + 16 * k in A, column + 8 * k in B, and row + 16 * column in the sums.
int offset_in(const std::vector<int>& strides, int value) {
  int offset = lane_index() % 4 * strides[0] + lane_index() / 4 * strides[1];
  for (size_t bit = 2; bit < strides.size(); ++bit, value /= 2) offset += value % 2 * strides[bit];
  return offset;
}

float a_at(int offset) { return static_cast<float>(offset * 7 % 23); }
float b_at(int offset) { return static_cast<float>(offset * 5 % 19); }

struct OneProduct {
  using Task = float*;
  static constexpr int kThreads = kWarpLanes;

  static void run(float* result) {
    const std::vector<int> in_a = {32, 1, 16, 8, 128}, in_b = {16, 1, 8, 64}, in_sums = {32, 1, 16, 8};
    const auto pair = [](const auto& at, const std::vector<int>& strides, int word) {
      return to_halves(at(offset_in(strides, 2 * word)), at(offset_in(strides, 2 * word + 1)));
    };
    MmaSums sums{{1, 1, 1, 1}};
    multiply_matrices({{pair(a_at, in_a, 0), pair(a_at, in_a, 1), pair(a_at, in_a, 2), pair(a_at, in_a, 3)}},
                      pair(b_at, in_b, 0), pair(b_at, in_b, 1), sums);
    for (int value = 0; value < 4; ++value) result[offset_in(in_sums, value)] = sums.values[value];
  }
};

TEST(Emulator, LaysFragmentsOutAsCutlassDoes) {
  std::vector<float> found(16 * 8), expected(16 * 8, 1);
  launch<OneProduct>(found.data(), 0);
  for (int at = 0; at < 16 * 8; ++at) {
    for (int k = 0; k < 16; ++k) expected[at] += a_at(at % 16 + 16 * k) * b_at(at / 16 + 8 * k);
  }
  EXPECT_EQ(found, expected);
}

}  // namespace
}  // namespace khipu::cuda
