// The contracts that kernels rely on. tests/test_quantize.py compares the values with the `gguf` package's.
#include "formats/blocks.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

namespace khipu {
namespace {

using enum TensorType;

std::vector<float> round_trip(TensorType type, std::vector<float> values) {
  std::vector<std::byte> blocks(row_bytes(type, values.size()));
  quantize(type, values, blocks.data());
  dequantize(type, blocks.data(), values);
  return values;
}

std::vector<float> normal_values(size_t count) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

std::vector<TensorType> writable_block_types() {
  std::vector<TensorType> types;
  for (const TypeTraits& known : kTensorTypes) {
    if (known.quantised() && can_quantize(known.type)) types.push_back(known.type);
  }
  return types;
}

TEST(Blocks, IntegersSpanTheRangesOfTheFormat) {
  // The lowest and highest quant, then sub-scale.
  const std::map<TensorType, std::array<int, 4>> ranges = {
      {kQ8_0, {-128, 127, 1, 1}},      {kQ4_0, {-8, 7, 1, 1}},       {kQ4_1, {0, 15, 1, 1}},
      {kQ5_0, {-16, 15, 1, 1}},        {kQ5_1, {0, 31, 1, 1}},       {kIQ4_NL, {-127, 113, 1, 1}},
      {kMXFP4, {-12, 12, 1, 1}},       {kNVFP4, {-12, 12, 1, 1}},    {kQ2_K, {0, 3, 0, 15}},
      {kQ3_K, {-4, 3, -32, 31}},       {kQ4_K, {0, 15, 0, 63}},      {kQ5_K, {0, 31, 0, 63}},
      {kQ6_K, {-32, 31, -128, 127}},   {kIQ1_S, {-9, 9, 1, 15}},     {kIQ1_M, {-9, 9, 1, 15}},
      {kIQ4_XS, {-127, 113, -32, 31}}, {kIQ2_XXS, {-43, 43, 1, 31}}, {kIQ2_XS, {-43, 43, 1, 31}},
      {kIQ2_S, {-43, 43, 1, 31}},      {kIQ3_XXS, {-62, 62, 1, 31}}, {kIQ3_S, {-15, 15, 1, 31}},
      {kTQ1_0, {-1, 1, 1, 1}},         {kTQ2_0, {-1, 2, 1, 1}}};
  std::mt19937 random(1);
  for (const TypeTraits& layout : kTensorTypes) {
    if (!layout.quantised()) continue;
    SCOPED_TRACE(layout.name);
    std::vector<int> quants;
    std::vector<int> sub_scales;
    std::vector<std::byte> bytes(layout.block_bytes);
    IntegerBlock block;
    block.quants.fill(77);
    block.sub_scales.fill(777);
    const int groups = layout.block_values / layout.group;
    for (int trial = 0; trial < 200; ++trial) {
      for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
      unpack_block(layout.type, bytes.data(), block);
      quants.insert(quants.end(), block.quants.begin(), block.quants.begin() + layout.block_values);
      sub_scales.insert(sub_scales.end(), block.sub_scales.begin(), block.sub_scales.begin() + groups);
    }
    EXPECT_EQ((std::array{std::ranges::min(quants), std::ranges::max(quants), std::ranges::min(sub_scales),
                          std::ranges::max(sub_scales)}),
              ranges.at(layout.type));
    EXPECT_EQ(std::count(block.quants.begin() + layout.block_values, block.quants.end(), 77),
              256 - layout.block_values);
    EXPECT_EQ(std::ranges::count(block.sub_scales, 777), 16 - groups);
  }
}

TEST(Blocks, AnOffsetBecomesANegatedMin) {
  const std::array<uint8_t, 20> bytes = {0x00, 0x38, 0x00, 0xc2, 0x95};  // d = 0.5, m = -3, quants 5 and 9
  IntegerBlock block;
  unpack_block(kQ4_1, std::as_bytes(std::span(bytes)).data(), block);
  EXPECT_EQ(block.scales[0], 0.5F);
  EXPECT_EQ(block.min_scale, 3.0F);
  EXPECT_EQ(block.sub_mins[0], 1);
  EXPECT_EQ(block.quants[0], 5);
  EXPECT_EQ(block.quants[16], 9);
}

// 2^bits even levels over the 4.2 deviations that 32 normal values span leave an error of 4.2 / 2^bits / sqrt(12).
TEST(Quantize, ErrorIsThatOfTheBits) {
  const std::map<TensorType, int> bits = {{kQ8_0, 8},   {kQ4_0, 4}, {kQ4_1, 4}, {kQ5_0, 5}, {kQ5_1, 5},
                                          {kIQ4_NL, 4}, {kQ4_K, 4}, {kQ5_K, 5}, {kQ6_K, 6}, {kIQ4_XS, 4}};
  const std::vector<float> values = normal_values(8192);
  EXPECT_EQ(writable_block_types().size(), bits.size());
  for (const TensorType type : writable_block_types()) {
    const std::vector<float> rounded = round_trip(type, values);
    double squares = 0;
    for (size_t i = 0; i < values.size(); ++i) squares += std::pow(rounded[i] - values[i], 2);
    const double even_error = 4.2 / (1 << bits.at(type)) / std::sqrt(12);
    // Levels that are symmetric about zero must span 4.7 deviations.
    EXPECT_LT(std::sqrt(squares / values.size()), even_error * 1.2) << traits(type).name;
  }
}

TEST(Quantize, ABlockDependsOnlyOnItsOwnValues) {
  const std::vector<float> values = normal_values(512);
  for (const TensorType type : writable_block_types()) {
    const int last = 512 - traits(type).block_values;
    const std::vector<float> together = round_trip(type, values);
    EXPECT_EQ(round_trip(type, {values.begin() + last, values.end()}),
              std::vector(together.begin() + last, together.end()));
  }
}

TEST(Quantize, KeepsFlatBlocksAndLoneSpikes) {
  for (const TensorType type : writable_block_types()) {
    for (const float level : {0.0F, 1.0F, -1.0F, 300.0F, 1e-3F, 1e-30F, 1e-42F}) {
      std::vector<float> spike(256);
      spike[100] = level;
      for (const std::vector<float>& values : {std::vector(256, level), spike}) {
        const std::vector<float> rounded = round_trip(type, values);
        for (size_t i = 0; i < values.size(); ++i) {
          ASSERT_NEAR(rounded[i], values[i], std::abs(level) * 0.03 + 1e-20) << traits(type).name << " at " << i;
        }
      }
    }
  }
}

// Keys and values come from a model's arithmetic, which nothing has checked.
TEST(Quantize, NonFiniteValuesSpoilOnlyTheirBlock) {
  for (const TensorType type : writable_block_types()) {
    for (const float bad : {NAN, INFINITY, -INFINITY, 3e38F}) {
      std::vector<float> values = normal_values(512);
      const std::vector<float> clean = round_trip(type, values);
      values[0] = values[17] = bad;
      const int first = traits(type).block_values;
      EXPECT_TRUE(std::equal(clean.begin() + first, clean.end(), round_trip(type, values).begin() + first));
    }
  }
}

TEST(TensorTypes, AreNamedInAnyCase) {
  EXPECT_EQ(parse_tensor_type("iq4_Nl"), kIQ4_NL);
  EXPECT_EQ(parse_tensor_type("Q4"), std::nullopt);
}

}  // namespace
}  // namespace khipu
