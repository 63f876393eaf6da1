// See twins/scans.cpp.
#include "compute/cpu/tasks/scans.h"

#include "compute/cpu/simd/parts.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

// With `Taps` 0, the task says how many.
template <int Taps>
void convolve_with(const ConvolveTask& task) {
  const int taps = Taps > 0 ? Taps : task.taps;
  const size_t stride = task.stride;
  const float* weights = task.weights;
  const float* bias = task.bias;
  const auto seen = [&](int row) { return row < taps - 1 ? task.history + row * stride : task.input[row - taps + 1]; };
  for (int token = 0; token < task.tokens; ++token) {
    const float* rows[Taps > 0 ? Taps : Convolve::kMaxTaps];
    for (int tap = 0; tap < taps; ++tap) rows[tap] = seen(token + tap);
    float* result = task.result[token];
    for_vectors(task.channels, [&](int at, int lanes) {
      Floats sum = bias == nullptr ? Floats{} : load_first(bias + at, lanes);
#pragma GCC unroll 4
      for (int tap = 0; tap < taps; ++tap) {
        sum = fused(load_first(weights + tap * stride + at, lanes), load_first(rows[tap] + at, lanes), sum);
      }
      store_first(result + at, sum, lanes);
    });
  }
  for (int row = 0; row < taps - 1; ++row) {
    std::memcpy(task.history + row * stride, seen(task.tokens + row), task.channels * sizeof(float));
  }
}

constexpr int kStripVectors = kStripChannels / kLanes;

Floats load_lanes(const float* address, int lanes) {
  return lanes >= kLanes ? load<Floats>(address) : load_first(address, greatest(lanes, 0));
}

void store_lanes(float* address, Floats values, int lanes) {
  if (lanes >= kLanes) return store(address, values);
  store_first(address, values, greatest(lanes, 0));
}

// The step of each channel from `first` on. A gather would take longer than either way here.
Floats channel_steps(const ScanTask& task, int token, int first) {
  const float* steps = task.steps[token];
  const int* heads = task.heads + first;
  if (heads[kLanes - 1] - heads[0] == kLanes - 1) return load<Floats>(steps + heads[0]);
  Floats chosen = broadcast(steps[heads[0]]);
  for (int head = heads[0] + 1; head <= heads[kLanes - 1]; ++head) {
    chosen = load<Ints>(heads) == head ? broadcast(steps[head]) : chosen;
  }
  return chosen;
}

// Each value of the state stays in a register for `Tokens` tokens. That changes no operation and no order.
template <bool DecayByState, int Tokens, int Vectors>
[[gnu::flatten]] void scan_block(const ScanTask& task, int first_token, int first_channel) {
  Floats rates[Tokens][Vectors];  // the steps, or else the share of the state that they keep
  Floats inputs[Tokens][Vectors];
  Floats sums[Tokens][Vectors];
  const float* writes[Tokens];
  const float* reads[Tokens];
#pragma GCC unroll 4
  for (int token = 0; token < Tokens; ++token) {
    writes[token] = task.writes[first_token + token];
    reads[token] = task.reads[first_token + token];
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) {
      const int at = first_channel + vector * kLanes;
      const float* source = task.input[first_token + token] + at;
      const Floats step = channel_steps(task, first_token + token, at);
      const Floats input = load_lanes(source, task.channels - at);
      rates[token][vector] = DecayByState ? step : exponential(step * load<Floats>(task.decay + at));
      inputs[token][vector] = step * input;
      sums[token][vector] = load<Floats>(task.skip + at) * input;
      // Rows lie too far apart for the CPU to see them coming.
      if constexpr (Tokens > 1) {
        constexpr size_t kAhead = 8 * sizeof(float);
        prefetch(source, static_cast<intptr_t>(task.input.stride * kAhead));
        prefetch(task.result[first_token + token] + at, static_cast<intptr_t>(task.result.stride * kAhead));
      }
    }
  }
  float* state = task.state + first_channel;
  const float* decay = task.decay + first_channel;
  const size_t state_width = task.state_width;
  for (size_t index = 0; index < state_width; ++index) {
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) {
      const size_t at = index * kStripChannels + vector * kLanes;
      if constexpr (Tokens == 1) prefetch(state + at, 2048);
      auto value = load<Floats>(state + at);
#pragma GCC unroll 4
      for (int token = 0; token < Tokens; ++token) {
        const Floats rate = rates[token][vector];
        const Floats kept = DecayByState ? exponential(rate * load<Floats>(decay + at)) : rate;
        value = fused(value, kept, inputs[token][vector] * writes[token][index]);
        sums[token][vector] = fused(value, broadcast(reads[token][index]), sums[token][vector]);
      }
      store(state + at, value);
    }
  }
#pragma GCC unroll 4
  for (int token = 0; token < Tokens; ++token) {
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) {
      const int at = first_channel + vector * kLanes;
      store_lanes(task.result[first_token + token] + at, sums[token][vector], task.channels - at);
    }
  }
}

template <bool DecayByState>
void scan_with(const ScanTask& task) {
  // A token and a vector take three registers together, and an exponential takes about half of all.
  constexpr int kTokens = DecayByState ? 2 : 4;
  constexpr int kVectors = kAccumulators / 12;
  int token = 0;
  for (; token + kTokens <= task.tokens; token += kTokens) {
    for (int at = 0; at < task.channels; at += kVectors * kLanes) {
      scan_block<DecayByState, kTokens, kVectors>(task, token, at);
    }
  }
  for (; token < task.tokens; ++token) scan_block<DecayByState, 1, kStripVectors>(task, token, 0);
}

}  // namespace

void convolve(const ConvolveTask& task) {
  if (task.taps == 3) return convolve_with<3>(task);
  if (task.taps == 4) return convolve_with<4>(task);
  convolve_with<0>(task);
}

void scan(const ScanTask& task) { (task.decay_by_state ? scan_with<true> : scan_with<false>)(task); }

}  // namespace khipu::cpu::KHIPU_ISA
