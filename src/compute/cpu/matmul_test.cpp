#include <algorithm>

#include "base/bytes.h"
#include "compute/cpu/testing.h"
#include "compute/cpu/twins/twins.h"

namespace khipu::cpu {
namespace {

IntegerBlock unpacked(TensorType type, const std::byte* block) {
  IntegerBlock result{};
  unpack_block(type, block, result);
  return result;
}

// Redraws the bytes that hold a block's scales until those are finite and moderate. Its quants stay as they are.
void tame_scales(std::mt19937& random, TensorType type, std::byte* block) {
  const auto tame = [](float scale) { return std::abs(scale) < 1e6F; };
  for (IntegerBlock before = unpacked(type, block);
       !std::ranges::all_of(before.scales, tame) || !tame(before.min_scale);) {
    std::byte& byte = block[random() % traits(type).block_bytes];
    const std::byte old = std::exchange(byte, static_cast<std::byte>(random()));
    const IntegerBlock after = unpacked(type, block);
    if (after.quants == before.quants && after.sub_scales == before.sub_scales) {
      before = after;
    } else {
      byte = old;
    }
  }
}

// Any bytes are a valid block. The first rows repeat one byte, which gives each type its extreme quants.
OwnedMatrix arbitrary_matrix(std::mt19937& random, TensorType type, int rows, int columns) {
  if (!traits(type).quantised()) return random_matrix(random, type, rows, columns);
  constexpr int kExtremeBytes[] = {0xff, 0x00, 0x80, 0x7f, 0x77};
  OwnedMatrix matrix(type, rows, columns);
  for (size_t at = 0; at < matrix.bytes.size(); ++at) {
    const size_t row = at / matrix.view.row_bytes();
    matrix.bytes[at] = static_cast<std::byte>(row < std::size(kExtremeBytes) ? kExtremeBytes[row] : random());
  }
  for (size_t at = 0; at < matrix.bytes.size(); at += traits(type).block_bytes)
    tame_scales(random, type, &matrix.bytes[at]);
  return matrix;
}

// [token][row]
std::vector<float> multiply(const Kernels& kernels, const Matrix& weights, std::vector<float> input, bool repacked) {
  const int tokens = static_cast<int>(input.size()) / weights.columns;
  const FloatRows rows{input.data(), static_cast<size_t>(weights.columns)};
  std::vector<ActivationSlice> slices(tokens * divide_up(weights.columns, kSliceColumns) + kSpareTokens);
  for (int token = 0; token < tokens && traits(weights.type).quantised(); ++token) {
    kernels.rows.round_activations(rows[token], weights.columns, activation_span(weights.type), &slices[token], tokens);
  }
  std::vector<std::byte> tiles(round_up(weights.rows, kTileRows) * weights.row_bytes());
  for (int row = 0; row < weights.rows && repacked; row += kTileRows) {
    kernels.make_tile(weights.slice_rows(row, std::min(kTileRows, weights.rows - row)),
                      &tiles[row * weights.row_bytes()]);
  }
  std::vector<float> sums((tokens + kSpareTokens) * kMaxTaskRows, NAN);
  kernels.multiply({weights, repacked ? tiles.data() : nullptr, tokens, rows, slices.data(),
                    static_cast<size_t>(tokens), sums.data()});
  std::vector<float> result;
  for (int token = 0; token < tokens; ++token)
    std::copy_n(&sums[token * kMaxTaskRows], weights.rows, std::back_inserter(result));
  return result;
}

class Matmul : public testing::TestWithParam<TypeTraits> {
 protected:
  const TensorType type_ = GetParam().type;
  // More than one slice, and a short last one where the blocks allow it.
  const int columns_ = round_up(322, GetParam().block_values);
  std::mt19937 random_{static_cast<uint32_t>(type_)};
};

TEST_P(Matmul, TheTwinIsTheProductOfTheDecodedWeights) {
  const OwnedMatrix weights = arbitrary_matrix(random_, type_, 9, columns_);
  const std::vector<float> input = random_floats(random_, columns_);
  const std::vector<float> sums = multiply(twins::kernels(), weights.view, input, false);
  const float greatest = std::abs(std::ranges::max(input, {}, [](float x) { return std::abs(x); }));
  std::vector<float> row(columns_);
  for (int index = 0; index < weights.view.rows; ++index) {
    dequantize(type_, weights.view.row(index), row);
    double exact = 0;
    double squares = 0;
    for (int column = 0; column < columns_; ++column) {
      exact += static_cast<double>(row[column]) * input[column];
      squares += static_cast<double>(row[column]) * row[column];
    }
    // Rounding errs uniformly within a step of at most greatest / 127. This allows five standard deviations.
    const double deviation = GetParam().quantised() ? greatest / 127 / std::sqrt(12) : 1e-6;
    EXPECT_NEAR(sums[index], exact, 5 * deviation * std::sqrt(squares) + 1e-30) << "row " << index;
  }
}

TEST_P(Matmul, EveryKernelGivesTheTwinsBitsForAnyNumberOfTokens) {
  constexpr int kMostTokens = 15;
  std::vector<float> input = random_floats(random_, kMostTokens * columns_);
  std::fill_n(input.begin(), columns_, 3.0F);  // every quant is 127, and then -127, and then 0
  std::fill_n(input.begin() + columns_, columns_, -3.0F);
  std::fill_n(input.begin() + 2 * columns_, columns_, 0.0F);
  for (const int rows : {37, 64}) {
    const OwnedMatrix weights = arbitrary_matrix(random_, type_, rows, columns_);
    const std::vector<float> expected = multiply(twins::kernels(), weights.view, input, false);
    for (const Kernels* kernels : vector_kernels()) {
      for (const int tokens : {1, 2, 3, 7, 8, 11, kMostTokens}) {
        const bool repacked = (rows + tokens) % 2 == 0;
        EXPECT_TRUE(
            same_bits({expected.begin(), expected.begin() + tokens * rows},
                      multiply(*kernels, weights.view, {input.begin(), input.begin() + tokens * columns_}, repacked)))
            << kernels->name << ", " << rows << " rows, " << tokens << " tokens";
      }
    }
  }
}

TEST_P(Matmul, ARowComesBackOutOfItsTile) {
  const OwnedMatrix weights = arbitrary_matrix(random_, type_, kTileRows, columns_);
  for (const Kernels* kernels : vector_kernels()) {
    std::vector<std::byte> tile(weights.bytes.size());
    std::vector<std::byte> rows(weights.bytes.size());
    kernels->make_tile(weights.view, tile.data());
    for (int row = 0; row < kTileRows; ++row)
      get_tile_row(type_, columns_, tile.data(), row, &rows[row * weights.view.row_bytes()]);
    EXPECT_EQ(rows, weights.bytes) << kernels->name;
  }
}

INSTANTIATE_TEST_SUITE_P(Types, Matmul, testing::ValuesIn(kTensorTypes),
                         [](const auto& named) { return std::string(named.param.name); });

TEST(FloatMatmul, TakesRowsOfAnyLength) {
  std::mt19937 random(1);
  for (const int columns : {1, 3, 7, 9, 66, 131}) {
    const OwnedMatrix weights = random_matrix(random, TensorType::kF16, 33, columns);
    const std::vector<float> input = random_floats(random, 2 * columns);
    for (const Kernels* kernels : vector_kernels()) {
      EXPECT_TRUE(same_bits(multiply(twins::kernels(), weights.view, input, false),
                            multiply(*kernels, weights.view, input, false)))
          << kernels->name << ", " << columns << " columns";
    }
  }
}

TEST(FloatMatmul, GivesTheTwinsBitsForALongPrompt) {
  constexpr int kTokens = 131, kColumns = 134;
  std::mt19937 random(2);
  const std::vector<float> input = random_floats(random, kTokens * kColumns);
  for (const TensorType type : {TensorType::kF16, TensorType::kBF16}) {
    const OwnedMatrix weights = random_matrix(random, type, 21, kColumns);
    const std::vector<float> expected = multiply(twins::kernels(), weights.view, input, false);
    for (const Kernels* kernels : vector_kernels()) {
      EXPECT_TRUE(same_bits(expected, multiply(*kernels, weights.view, input, true))) << kernels->name;
    }
  }
}

}  // namespace
}  // namespace khipu::cpu
