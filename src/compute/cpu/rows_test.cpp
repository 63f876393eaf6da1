#include <algorithm>
#include <functional>
#include <numbers>

#include "compute/cpu/testing.h"
#include "compute/cpu/twins/twins.h"
#include "compute/scalar_math.h"

namespace khipu::cpu {
namespace {

using RowKernel = std::function<void(const RowKernels&, const float* a, const float* b, float* result, int count)>;

// The result is longer than `count`, to catch a write past the end.
void expect_the_twins_bits(const RowKernel& kernel) {
  std::mt19937 random(7);
  for (const int count : {2, 8, 14, 16, 24, 34, 80, 250}) {
    const std::vector<float> a = random_floats(random, count, count == 250 ? 60 : 3);
    const std::vector<float> b = random_floats(random, count);
    const std::vector<float> before = random_floats(random, count + 16);
    std::vector<float> expected = before;
    kernel(twins::kernels().rows, a.data(), b.data(), expected.data(), count);
    for (const Kernels* kernels : vector_kernels()) {
      std::vector<float> found = before;
      kernel(kernels->rows, a.data(), b.data(), found.data(), count);
      EXPECT_TRUE(same_bits(expected, found)) << kernels->name << ", " << count << " values";
    }
  }
}

TEST(RowKernels, SumsAndScales) {
  expect_the_twins_bits([](auto& rows, auto a, auto b, auto result, int count) { rows.add(a, b, result, count); });
  expect_the_twins_bits([](auto& rows, auto a, auto b, auto result, int count) { rows.multiply(a, b, result, count); });
  expect_the_twins_bits([](auto& rows, auto a, auto b, auto result, int count) { rows.offset(a, *b, result, count); });
  expect_the_twins_bits([](auto& rows, auto a, auto b, auto result, int count) { rows.scale(a, *b, result, count); });
  expect_the_twins_bits(
      [](auto& rows, auto a, auto b, auto result, int count) { rows.add_scaled(a, *b, result, count); });
}

TEST(RowKernels, Norms) {
  expect_the_twins_bits([](auto& rows, auto a, auto b, auto result, int count) {
    rows.norm({false, 1e-5F, count, b, nullptr}, a, result);
  });
  expect_the_twins_bits([](auto& rows, auto a, auto b, auto result, int count) {
    rows.norm({true, 1e-5F, count, b, a}, a, result);
  });
  expect_the_twins_bits([](auto& rows, auto a, auto b, auto result, int count) {
    result[0] = rows.mean(a, count);
    result[1] = rows.mean_square(a, *b, count);
  });
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

const std::pair<Activation, double (*)(double)> kFormulas[] = {
    {Activation::kSilu, [](double x) { return x * sigmoid(x); }},
    {Activation::kGeluTanh,
     [](double x) { return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))); }},
    {Activation::kGeluErf, [](double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }},
    {Activation::kRelu, [](double x) { return std::max(x, 0.0); }},
    {Activation::kReluSquared, [](double x) { return std::max(x, 0.0) * x; }},
    {Activation::kSigmoid, sigmoid},
    {Activation::kTanh, [](double x) { return std::tanh(x); }},
    {Activation::kSoftplus, [](double x) { return std::log1p(std::exp(x)); }},
    {Activation::kExp, [](double x) { return std::exp(x); }},
    {Activation::kSignedRoot, [](double x) { return std::copysign(std::sqrt(std::max(std::abs(x), 1e-6)), x); }},
    {Activation::kClampedSwish, [](double x) { return std::min(x, 7.0) * sigmoid(1.702 * std::min(x, 7.0)); }}};

TEST(RowKernels, Activations) {
  for (const auto& formula : kFormulas) {
    expect_the_twins_bits(
        [&](auto& rows, auto a, auto b, auto result, int count) { rows.activate(formula.first, b, a, result, count); });
    expect_the_twins_bits([&](auto& rows, auto a, auto, auto result, int count) {
      rows.activate(formula.first, a, nullptr, result, count);
    });
  }
}

TEST(RowKernels, ActivationsFollowTheirFormulas) {
  for (const auto& [activation, formula] : kFormulas) {
    for (int step = -3000; step <= 3000; ++step) {
      const float x = static_cast<float>(step) / 100;
      float found = 0;
      twins::kernels().rows.activate(activation, &x, nullptr, &found, 1);
      // A few units in the last place of a float, at the scale of the result or of 1.
      ASSERT_NEAR(found, formula(x), 5e-7 * std::max(std::abs(formula(x)), 1.0))
          << "activation " << static_cast<int>(activation) << " at " << x;
    }
  }
}

TEST(RowKernels, Rotations) {
  for (const bool adjacent : {true, false}) {
    expect_the_twins_bits(
        [=](auto& rows, auto a, auto b, auto result, int count) { rows.rotate(adjacent, b, count / 2, a, result); });
  }
}

TEST(RowKernels, EncodeHalvesAsTheFormatDoes) {
  std::vector<float> values = {65519.0F,   65520.0F, -1e9F,        0x1p-24F,    0x1p-25F,
                               0x1.8p-24F, -0.0F,    1 + 0x1p-11F, 1 + 0x3p-11F};
  std::mt19937 random(3);
  for (const float deviation : {1e-6F, 1.0F})
    std::ranges::copy(random_floats(random, 100, deviation), std::back_inserter(values));
  const auto encoded = [&](const Kernels& kernels) {
    std::vector<std::byte> bytes(2 * values.size());
    kernels.rows.encode(TensorType::kF16, values.data(), static_cast<int>(values.size()), bytes.data());
    return bytes;
  };
  for (const Kernels* kernels : vector_kernels())
    EXPECT_EQ(encoded(*kernels), encoded(twins::kernels())) << kernels->name;
}

TEST(RowKernels, ANonFiniteActivationReachesItsScale) {
  for (const Kernels* kernels : supported_kernels()) {
    std::vector<float> values(64, 1e-38F);
    values[40] = NAN;
    ActivationSlice slice{};
    kernels->rows.round_activations(values.data(), 64, 32, &slice, 1);
    EXPECT_EQ(slice.quants[0], 0) << kernels->name;
    EXPECT_TRUE(std::isnan(slice.scales[1])) << kernels->name;
  }
}

TEST(Exponential, IsWithinTwoUnitsInTheLastPlace) {
  for (int step = -8600; step <= 8800; ++step) {
    const float x = static_cast<float>(step) / 100;
    const double exact = std::exp(static_cast<double>(x));
    ASSERT_NEAR(exponential(x), exact, exact * 0x1p-22) << x;
  }
  EXPECT_EQ(exponential(0), 1);
  EXPECT_EQ(exponential(-INFINITY), 0);
}

}  // namespace
}  // namespace khipu::cpu
