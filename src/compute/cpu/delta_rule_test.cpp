#include "compute/ops/delta_rule.h"

#include <algorithm>
#include <array>

#include "compute/cpu/cpu_device.h"
#include "compute/cpu/testing.h"
#include "compute/ops/channels.h"
#include "compute/ops/inputs.h"

namespace khipu::cpu {
namespace {

constexpr int kSequences = 2;
constexpr int kTokens = 9;

enum Input { kQueries, kKeys, kValues, kLogDecays, kRates, kInputs };

// A plan of one DeltaRule, whose inputs come side by side as each token's embedding, and random tokens for it.
class Example {
 public:
  Example(DeltaRule op, int decays_per_head) : op_(op), decays_per_head_(decays_per_head) {
    const int keys = op.key_heads * op.key_width;
    const int widths[] = {keys, keys, op.value_heads * op.value_width, op.value_heads * decays_per_head,
                          op.value_heads};
    for (int input = 0; input < kInputs; ++input) starts_[input + 1] = starts_[input] + widths[input];

    PlanBuilder builder;
    const Value given = builder.add(Given{starts_[kInputs]});
    std::vector<Value> inputs(kInputs);
    for (int at = 0; at < kInputs; ++at) inputs[at] = builder.add(Slice{starts_[at], widths[at]}, {given});
    builder.add_state(5);  // so that its own is not the first
    op_.state = builder.add_state(op.state_floats());
    plan_ = builder.finish(builder.add(op_, inputs));

    std::mt19937 random(op.key_width);
    // Keys are then about one long, as in a model.
    rows_ = random_floats(random, size_t{kSequences} * kTokens * given.width, 1 / std::sqrt(op.key_width + 1.0F));
    std::uniform_real_distribution<float> fraction(0, 1);
    for (size_t at = 0; at < rows_.size(); ++at) {
      const auto channel = static_cast<int>(at % given.width);
      if (channel >= starts_[kLogDecays]) rows_[at] = fraction(random);
      // Mostly slow decays, and some beyond the point where they count as zero.
      if (channel >= starts_[kLogDecays] && channel < starts_[kRates]) rows_[at] = -100 * std::pow(rows_[at], 12.0F);
    }
  }

  // The results as [sequence][token][channel], and then the states. Sequence s brings chunk + s tokens to each step.
  std::vector<float> run(const Kernels& kernels, int threads, int chunk) const {
    const int most = kSequences * kTokens;
    const auto device = make_device(plan_, {.limits = {most, most}, .threads = threads, .kernels = &kernels});
    const size_t width = plan_.output_width();
    const size_t state_floats = op_.state + op_.state_floats();
    std::vector<float> found(most * width + kSequences * state_floats);
    for (int round = 0; round * chunk < kTokens; ++round) {
      Step step;
      std::vector<float*> targets;
      for (int sequence = 0; sequence < kSequences; ++sequence) {
        const int first = round * (chunk + sequence);
        const int count = std::min(chunk + sequence, kTokens - first);
        if (count <= 0) continue;
        step.sequences.push_back({.first_token = static_cast<int>(step.tokens.size()),
                                  .tokens = count,
                                  .state = &found[most * width + sequence * state_floats]});
        for (int token = sequence * kTokens + first; token < sequence * kTokens + first + count; ++token) {
          step.outputs.push_back(static_cast<int>(step.tokens.size()));
          step.tokens.push_back({.embedding = input(token, kQueries)});
          targets.push_back(&found[token * width]);
        }
      }
      const FloatRows output = device->run(step).output;
      for (size_t row = 0; row < targets.size(); ++row) std::copy_n(output[row], width, targets[row]);
    }
    return found;
  }

  // The results by the formula of ops/delta_rule.h.
  std::vector<double> expected() const {
    const int width = plan_.output_width();
    std::vector<double> results(size_t{kSequences} * kTokens * width);
    for (int channel = 0; channel < width; ++channel) {
      const int head = channel / op_.value_width;
      const bool tiled = op_.sharing == DeltaRule::Sharing::kTiled;
      const int first_key = (tiled ? head % op_.key_heads : head * op_.key_heads / op_.value_heads) * op_.key_width;
      std::vector<double> column;
      for (int token = 0; token < kSequences * kTokens; ++token) {
        if (token % kTokens == 0) column.assign(op_.key_width, 0);
        const float* key = input(token, kKeys) + first_key;
        double missing = input(token, kValues)[channel];
        for (int row = 0; row < op_.key_width; ++row) {
          column[row] *= std::exp(double{input(token, kLogDecays)[head * decays_per_head_ + row % decays_per_head_]});
          missing -= key[row] * column[row];
        }
        for (int row = 0; row < op_.key_width; ++row) {
          column[row] += missing * key[row] * input(token, kRates)[head];
          results[token * width + channel] += input(token, kQueries)[first_key + row] * column[row];
        }
      }
    }
    return results;
  }

 private:
  const float* input(int token, Input which) const { return &rows_[token * starts_[kInputs] + starts_[which]]; }

  DeltaRule op_;
  int decays_per_head_;
  std::array<int, kInputs + 1> starts_{};
  Plan plan_;
  std::vector<float> rows_;
};

// Heads of less than a vector, of whole tasks, and of a task and a ragged rest.
std::vector<Example> examples() {
  using enum DeltaRule::Sharing;
  return {{{1, 1, 1, 1}, 1},
          {{2, 6, 19, 7, kConsecutive}, 1},
          {{2, 6, 19, 41, kTiled}, 19},
          {{1, 1, 128, 128}, 1},
          {{1, 2, 33, 149}, 33}};
}

TEST(DeltaRule, TheTwinFollowsTheFormula) {
  for (const Example& example : examples()) {
    const std::vector<double> expected = example.expected();
    const std::vector<float> found = example.run(*supported_kernels().front(), 1, kTokens);
    double largest = 0;
    for (const double value : expected) largest = std::max(largest, std::abs(value));
    // A sum of up to 128 terms, each rounded to 2^-24, in each of nine steps; errors do not grow, as keys are short.
    for (size_t at = 0; at < expected.size(); ++at) ASSERT_NEAR(found[at], expected[at], 4e-6 * largest) << at;
  }
}

TEST(DeltaRule, ResultsAndStatesAreTheSameBitsHoweverTheyAreComputed) {
  std::vector<const Kernels*> sets = vector_kernels();
  sets.push_back(supported_kernels().front());
  for (const Example& example : examples()) {
    const std::vector<float> expected = example.run(*sets.back(), 1, kTokens);
    for (const Kernels* kernels : sets) {
      for (const int chunk : {1, 4, kTokens}) {
        EXPECT_TRUE(same_bits(expected, example.run(*kernels, chunk == 4 ? 3 : 1, chunk))) << kernels->name << chunk;
      }
    }
  }
}

}  // namespace
}  // namespace khipu::cpu
