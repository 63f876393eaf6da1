// What scheduling costs beside few and beside many parked conversations, with no model. See docs/performance.md.
#include <algorithm>
#include <chrono>

#include "engine/simulation_testing.h"

namespace khipu {
namespace {

constexpr int kRounds = 9;
constexpr int kStreams = 8;

struct Trial {
  // Its memory is full from the start, so each new page evicts.
  explicit Trial(int count)
      : parked(count), world(plain_layout({Window{}}, /*with_state=*/true), {.bytes = count * size_t{4096}}) {
    while (next < 2 * parked) world.run(text(++next, 100, text(0, 40)), 0, {40});
  }

  void run_round() {
    const auto start = std::chrono::steady_clock::now();
    int steps = 0;
    for (int wave = 0; wave < 200; ++wave) {
      for (int stream = 0; stream < kStreams; ++stream) world.add(text(++next, 90, text(0, 40)), 10, {40});
      for (; !world.scheduler.idle(); ++steps) world.step();
    }
    microseconds.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() /
                           steps);
  }

  int parked;
  Simulation world;
  Token next = 0;
  std::vector<double> microseconds;
};

}  // namespace
}  // namespace khipu

int main() try {
  using namespace khipu;
  Trial trials[] = {Trial(100), Trial(10'000)};
  for (int round = 0; round < kRounds; ++round) {
    for (Trial& trial : trials) trial.run_round();
  }
  for (Trial& trial : trials) {
    std::ranges::sort(trial.microseconds);
    fmt::print("{} parked: {:.1f} us for a step of {} requests\n", trial.parked, trial.microseconds[kRounds / 2],
               kStreams);
  }
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
