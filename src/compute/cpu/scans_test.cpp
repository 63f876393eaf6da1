#include "compute/ops/scans.h"

#include "compute/cpu/cpu_device.h"
#include "compute/cpu/testing.h"
#include "compute/ops/channels.h"
#include "compute/ops/inputs.h"

namespace khipu::cpu {
namespace {

constexpr int kTokens = 39;

struct Outcome {
  std::vector<float> results;
  std::vector<float> state;
};

// One op on columns of given rows.
class Recurrence {
 public:
  template <class Kind>
  Recurrence(Kind op, const std::vector<int>& widths, std::vector<float> rows) : rows_(std::move(rows)) {
    PlanBuilder builder;
    const Value given = builder.add(Given{static_cast<int>(rows_.size() / kTokens)});
    std::vector<Value> inputs;
    for (int first = 0; const int width : widths) {
      inputs.push_back(builder.add(Slice{first, width}, {given}));
      first += width;
    }
    builder.add_state(5);  // another layer's
    op.state = builder.add_state(op.state_floats());
    plan_ = builder.finish(builder.add(std::move(op), inputs));
    state_floats_ = builder.memory().state_bytes / sizeof(float);
  }

  // In steps of `chunk` tokens, each behind a token of another sequence.
  Outcome run(const Kernels& kernels, int threads, int chunk) const {
    const auto device = make_device(plan_, {{chunk + 1, chunk}, threads, nullptr, &kernels});
    Outcome outcome{.state = std::vector<float>(state_floats_)};
    std::vector<float> other_state(state_floats_);
    for (int done = 0; done < kTokens; done += chunk) {
      const int count = std::min(chunk, kTokens - done);
      Step step{.tokens = {{.embedding = rows_.data()}},
                .sequences = {{.tokens = 1, .state = other_state.data()},
                              {.first_token = 1, .tokens = count, .state = outcome.state.data()}}};
      for (int token = 0; token < count; ++token) {
        step.tokens.push_back({.embedding = &rows_[(done + token) * (rows_.size() / kTokens)], .sequence = 1});
        step.outputs.push_back(token + 1);
      }
      const FloatRows output = device->run(step).output;
      for (int token = 0; token < count; ++token) {
        outcome.results.insert(outcome.results.end(), output[token], output[token] + plan_.output_width());
      }
    }
    return outcome;
  }

  // The twin is near `expected`, and every other way gives the twin's bits.
  void check(const std::vector<double>& expected) const {
    const Outcome twin = run(*supported_kernels().front(), 1, kTokens);
    double worst = 0;
    for (size_t at = 0; at < expected.size(); ++at) worst = std::max(worst, std::abs(twin.results[at] - expected[at]));
    // Some hundreds of roundings of 2^-24, on values up to about 10.
    EXPECT_LT(worst, 5e-5);
    for (const Kernels* kernels : vector_kernels()) {
      for (const int chunk : {1, 2, 7, kTokens}) {
        const Outcome found = run(*kernels, chunk == 7 ? 3 : 1, chunk);
        EXPECT_TRUE(same_bits(twin.results, found.results)) << kernels->name << " in chunks of " << chunk;
        EXPECT_TRUE(same_bits(twin.state, found.state)) << kernels->name << " in chunks of " << chunk;
      }
    }
  }

 private:
  std::vector<float> rows_;
  Plan plan_;
  size_t state_floats_;
};

void check_convolution(int taps, int channels, bool biased_and_activated) {
  SCOPED_TRACE(testing::Message() << taps << " taps on " << channels << " channels");
  std::mt19937 random(taps);
  Convolve op{.taps = taps, .weights = random_floats(random, taps * channels)};
  if (biased_and_activated) {
    op.bias = random_floats(random, channels);
    op.activation = Activation::kSilu;
  }
  const std::vector<float> rows = random_floats(random, kTokens * channels);
  std::vector<double> expected;
  for (int at = 0; at < kTokens * channels; ++at) {
    double sum = op.bias.empty() ? 0 : op.bias[at % channels];
    for (int age = 0; age < taps && age <= at / channels; ++age) {
      sum += double{op.weights[(taps - 1 - age) * channels + at % channels]} * rows[at - age * channels];
    }
    expected.push_back(op.activation ? sum / (1 + std::exp(-sum)) : sum);
  }
  Recurrence(op, {channels}, rows).check(expected);
}

TEST(Convolve, IsTheFormulaWithTheSameBitsHoweverItIsRun) {
  check_convolution(4, 531, true);
  check_convolution(3, 48, false);
  check_convolution(1, 5, true);
  check_convolution(9, 23, false);
}

void check_scan(SelectiveScan op, bool decay_by_state) {
  SCOPED_TRACE(testing::Message() << op.heads << " heads of " << op.head_width);
  std::mt19937 random(op.heads);
  op.decay = random_floats(random, op.heads * (decay_by_state ? op.state_width : 1));
  for (float& decay : op.decay) decay = -std::exp(2 * decay);
  op.skip = random_floats(random, op.heads);
  const int channels = op.heads * op.head_width;
  const int grouped = op.groups * op.state_width;
  const int width = channels + op.heads + 2 * grouped;
  std::vector<float> rows = random_floats(random, kTokens * width, 0.7F);

  std::vector<double> state(channels * op.state_width);
  std::vector<double> expected;
  for (int token = 0; token < kTokens; ++token) {
    float* row = &rows[token * width];
    for (int channel = 0; channel < channels; ++channel) {
      const int head = channel / op.head_width;
      const double step = row[channels + head] = std::abs(row[channels + head]);
      const float* b = row + channels + op.heads + head / (op.heads / op.groups) * op.state_width;
      double sum = op.skip[head] * row[channel];
      for (int index = 0; index < op.state_width; ++index) {
        double& value = state[channel * op.state_width + index];
        value *= std::exp(step * op.decay[decay_by_state ? head * op.state_width + index : head]);
        value += step * row[channel] * b[index];
        sum += value * b[grouped + index];
      }
      expected.push_back(sum);
    }
  }
  Recurrence(op, {channels, op.heads, grouped, grouped}, rows).check(expected);
}

TEST(SelectiveScan, IsTheFormulaWithTheSameBitsHoweverItIsRun) {
  check_scan({.heads = 53, .head_width = 1, .groups = 1, .state_width = 5}, true);
  check_scan({.heads = 4, .head_width = 3, .groups = 2, .state_width = 2}, true);
  check_scan({.heads = 2, .head_width = 64, .groups = 1, .state_width = 16}, false);
  check_scan({.heads = 6, .head_width = 20, .groups = 3, .state_width = 7}, false);
  check_scan({.heads = 1, .head_width = 1, .groups = 1, .state_width = 1}, false);
}

}  // namespace
}  // namespace khipu::cpu
