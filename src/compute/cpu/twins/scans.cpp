#include "compute/cpu/tasks/scans.h"

#include <cmath>

#include "compute/cpu/twins/twins.h"

namespace khipu::cpu::twins {

void convolve(const ConvolveTask& task) {
  const int kept = task.taps - 1;
  for (int channel = 0; channel < task.channels; ++channel) {
    // The history, and then the input.
    const auto seen = [&](int row) {
      return row < kept ? task.history[row * task.stride + channel] : task.input[row - kept][channel];
    };
    for (int token = 0; token < task.tokens; ++token) {
      float sum = task.bias == nullptr ? 0 : task.bias[channel];
      for (int tap = 0; tap < task.taps; ++tap) {
        sum = std::fma(task.weights[tap * task.stride + channel], seen(token + tap), sum);
      }
      task.result[token][channel] = sum;
    }
    for (int row = 0; row < kept; ++row) task.history[row * task.stride + channel] = seen(task.tokens + row);
  }
}

void scan(const ScanTask& task) {
  for (int token = 0; token < task.tokens; ++token) {
    for (int channel = 0; channel < task.channels; ++channel) {
      const float step = task.steps[token][task.heads[channel]];
      const float input = task.input[token][channel];
      float sum = task.skip[channel] * input;
      for (int index = 0; index < task.state_width; ++index) {
        const int at = index * kStripChannels + channel;
        const float kept = exponential(step * task.decay[task.decay_by_state ? at : channel]);
        task.state[at] = std::fma(task.state[at], kept, step * input * task.writes[token][index]);
        sum = std::fma(task.state[at], task.reads[token][index], sum);
      }
      task.result[token][channel] = sum;
    }
  }
}

}  // namespace khipu::cpu::twins
