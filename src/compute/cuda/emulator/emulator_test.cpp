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

}  // namespace
}  // namespace khipu::cuda
