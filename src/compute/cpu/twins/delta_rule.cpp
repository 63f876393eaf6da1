#include "compute/cpu/tasks/delta_rule.h"

#include <cmath>

#include "compute/cpu/twins/twins.h"

namespace khipu::cpu::twins {

void delta_rule(const DeltaTask& task) {
  constexpr int kStrip = DeltaRule::kStripWidth;
  float* decays = task.scratch;
  for (int token = 0; token < task.tokens; ++token) {
    for (int row = 0; row < task.key_width; ++row) {
      decays[row] = decay_of(task.log_decays[token][task.decay_per_channel ? row : 0]);
    }
    for (int column = 0; column < task.columns; ++column) {
      const auto state = [&](int row) -> float& {
        return task.state[(column / kStrip * task.key_width + row) * kStrip + column % kStrip];
      };
      float recalled = 0;
      for (int row = 0; row < task.key_width; ++row) {
        state(row) *= decays[row];
        recalled = std::fma(task.keys[token][row], state(row), recalled);
      }
      const float correction = (task.values[token][column] - recalled) * *task.rates[token];
      float answer = 0;
      for (int row = 0; row < task.key_width; ++row) {
        state(row) = std::fma(task.keys[token][row], correction, state(row));
        answer = std::fma(task.queries[token][row], state(row), answer);
      }
      task.result[token][column] = answer;
    }
  }
}

}  // namespace khipu::cpu::twins
