// See twins/delta_rule.cpp, which goes over the state twice for each token: to recall, and to correct and answer. Here
// one token's second pass is also the next token's first, so a value is loaded and stored once for four operations.
#include "compute/cpu/tasks/delta_rule.h"

#include "compute/cpu/simd/parts.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

constexpr int kStrip = DeltaRule::kStripWidth;
static_assert(kStrip == kParts * kLanes);

// Two chains of sums for each keep the multipliers busy, and with heads of 128 their columns still fit the first cache.
constexpr int kWideVectors = 4;

// Columns of the state, `Vectors` wide. Only a single vector may be partly used.
template <int Vectors>
class Columns {
 public:
  Columns(const DeltaTask& task, int first)
      : task_(task), first_(first), state_(task.state + first / kStrip * kStrip * task.key_width + first % kStrip) {}

  [[gnu::flatten]] void advance() {
    pass<false, true>(0, 0);
    for (int token = 0; token + 1 < task_.tokens; ++token) pass<true, true>(token, token + 1);
    pass<true, false>(task_.tokens - 1, 0);
  }

 private:
  int lanes() const { return Vectors > 1 ? kLanes : least(kLanes, task_.columns - first_); }

  void find_decays(int token) const {
    const auto decay = [](Floats log) { return log < kLeastLogDecay ? Floats{} : exponential(log); };
    const float* logs = task_.log_decays[token];
    float* decays = task_.scratch;
    if (task_.decay_per_channel) {
      for_vectors(task_.key_width, [=](int at, int count) { store(decays + at, decay(load_first(logs + at, count))); });
      return;
    }
    const Floats shared = decay(broadcast(*logs));
    for (int at = 0; at < task_.key_width; at += kLanes) store(decays + at, shared);
  }

  // Tokens' rows lie too far apart for the CPU to fetch ahead by itself.
  void prefetch_after(int token) const {
    const auto fetch = [token](FloatRows rows, int first, int count) {
      const auto ahead = static_cast<intptr_t>(rows.stride * sizeof(float));
      for (int at = 0; at < count; at += kStrip) prefetch(rows[token] + first + at, ahead);
    };
    fetch(task_.queries, 0, task_.key_width);
    fetch(task_.keys, 0, task_.key_width);
    fetch(task_.log_decays, 0, task_.decay_per_channel ? task_.key_width : 1);
    fetch(task_.values, first_, Vectors * lanes());
    fetch(task_.result, first_, Vectors * lanes());
  }

  // Corrects the state by the token `ending` and answers its query; then decays it, and recalls the key of `beginning`.
  template <bool Ends, bool Begins>
  void pass(int ending, int beginning) {
    if constexpr (Begins) find_decays(beginning);
    if constexpr (Ends && Begins) prefetch_after(beginning);
    // Copies, which the stores to the state cannot be suspected of changing.
    const int rows = task_.key_width;
    const float* keys = task_.keys[ending];
    const float* queries = task_.queries[ending];
    const float* next_keys = task_.keys[beginning];
    const float* decays = task_.scratch;
    float* const state = state_;
    const intptr_t strip_floats = intptr_t{rows} * kStrip;

    Floats answers[Vectors]{};
    Floats recalled[Vectors]{};
    for (intptr_t row = 0; row < rows; ++row) {
      const auto place = [&](int vector) {
        return state + vector / kParts * strip_floats + row * kStrip + vector % kParts * kLanes;
      };
      // Strips may lie a multiple of 4 KiB apart, where a load would be held up by a store to another.
      Floats values[Vectors];
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) values[vector] = load<Floats>(place(vector));
      if constexpr (Ends) {
        const Floats key = broadcast(keys[row]);
        const Floats query = broadcast(queries[row]);
#pragma GCC unroll 4
        for (int vector = 0; vector < Vectors; ++vector) {
          values[vector] = fused(key, corrections_[vector], values[vector]);
          answers[vector] = fused(query, values[vector], answers[vector]);
        }
      }
      if constexpr (Begins) {
        const Floats decay = broadcast(decays[row]);
        const Floats key = broadcast(next_keys[row]);
#pragma GCC unroll 4
        for (int vector = 0; vector < Vectors; ++vector) {
          values[vector] *= decay;
          recalled[vector] = fused(key, values[vector], recalled[vector]);
        }
      }
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) {
        store(place(vector), values[vector]);
        // A single token is bound by reading the state, and this thread most likely takes the columns that follow.
        if (!Begins && vector % kParts == 0) prefetch(place(vector), rows * static_cast<intptr_t>(sizeof values));
      }
    }

#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) {
      const int column = first_ + vector * kLanes;
      if constexpr (Ends) store_first(task_.result[ending] + column, answers[vector], lanes());
      if constexpr (Begins) {
        const Floats wanted = load_first(task_.values[beginning] + column, lanes());
        corrections_[vector] = (wanted - recalled[vector]) * *task_.rates[beginning];
      }
    }
  }

  const DeltaTask& task_;
  const int first_;
  float* const state_;
  Floats corrections_[Vectors]{};  // of the token that has begun
};

}  // namespace

void delta_rule(const DeltaTask& task) {
  constexpr int kWide = kWideVectors * kLanes;
  int first = 0;
  for (; first + kWide <= task.columns; first += kWide) Columns<kWideVectors>(task, first).advance();
  for (; first < task.columns; first += kLanes) Columns<1>(task, first).advance();
}

}  // namespace khipu::cpu::KHIPU_ISA
