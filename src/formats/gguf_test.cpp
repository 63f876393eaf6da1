// tests/test_bad_files.py and tests/test_quantize.py check the format against the `gguf` package's reader and writer.
#include "formats/gguf.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "base/files.h"
#include "formats/gguf_writer.h"
#include "formats/refusal_test.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

OutputTensor numbered_rows(const std::string& name, const Shape& shape, TensorType type) {
  return {name, shape, type, [](int64_t row, std::span<float> values) { std::ranges::fill(values, row); }};
}

class Gguf : public testing::Test {
 protected:
  Gguf() { fs::create_directories(folder_); }
  ~Gguf() override { fs::remove_all(folder_); }

  void write(const std::vector<OutputTensor>& tensors) {
    Metadata metadata("source");
    metadata.set("words", std::vector<std::string>{"knot", "cord"});
    GgufWriter writer(metadata);
    for (const OutputTensor& tensor : tensors) writer.add(tensor);
    ThreadPool pool(3);
    writer.write(path_, pool);
    EXPECT_EQ(fs::file_size(path_), writer.file_bytes());
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / fmt::format("khipu-gguf-{}", getpid());
  const fs::path path_ = folder_ / "m.gguf";
};

TEST_F(Gguf, RowsKeepTheirOrderAcrossThreadsAndPieces) {
  write({numbered_rows("odd", {3}, TensorType::kF32), numbered_rows("experts", {4096, 550, 2}, TensorType::kF16)});
  const GgufFile file(path_);
  const Matrix matrix = file.tensor("experts").matrix();
  EXPECT_EQ(matrix.rows, 1100);
  EXPECT_EQ(matrix.columns, 4096);
  EXPECT_TRUE(matrix.in_mapped_file);
  const std::vector<float> values = file.tensor("experts").floats();
  for (int row = 0; row < 1100; ++row) ASSERT_EQ(values[row * 4096 + 4095], row);
}

TEST_F(Gguf, MetadataOutlivesItsFile) {
  write({});
  const Metadata metadata = GgufFile(path_).metadata();
  EXPECT_EQ(metadata.get_array<std::string_view>("words")[1], "cord");
}

TEST_F(Gguf, ALookupChecksTheShape) {
  write({numbered_rows("bias", {8, 1}, TensorType::kF32), numbered_rows("empty", {0, 4}, TensorType::kF32)});
  const GgufFile file(path_);
  EXPECT_EQ(file.tensor("bias", {8}).values(), 8);
  EXPECT_THAT(refusal([&] { file.tensor("bias", {1, 8}); }), HasSubstr("tensor bias has shape [8, 1]"));
  EXPECT_THAT(refusal([&] { file.tensor("weight"); }), HasSubstr("m.gguf: tensor weight is missing"));
  EXPECT_THAT(refusal([&] { file.tensor("empty").matrix(); }), HasSubstr("tensor empty is empty"));
}

TEST_F(Gguf, AMatrixMustFitInts) {
  const GgufTensor tall{.name = "tall", .shape = {1, 1 << 16, 1 << 15}};
  EXPECT_THAT(refusal([&] { tall.matrix(); }), HasSubstr("tensor tall has 2147483648 rows"));
}

TEST_F(Gguf, EveryTruncationIsRefusedByName) {
  write({numbered_rows("a", {32, 2}, TensorType::kQ8_0), numbered_rows("b", {8}, TensorType::kF32)});
  const std::string whole = read_file(path_);
  const auto bytes = std::as_bytes(std::span(whole));
  EXPECT_FALSE(GgufFile(bytes, "cut").tensor("b").matrix().in_mapped_file);
  for (size_t size = 0; size < whole.size(); ++size) {
    ASSERT_THAT(refusal([&] { return GgufFile(bytes.first(size), "cut"); }), testing::StartsWith("cut is ")) << size;
  }
}

TEST_F(Gguf, AFailedWriteLeavesTheOldFileAlone) {
  write({});
  const std::string old = read_file(path_);
  OutputTensor tensor = numbered_rows("w", {4096, 64}, TensorType::kQ8_0);
  tensor.read_row = [](int64_t row, std::span<float> values) { std::ranges::fill(values, row >= 40 ? NAN : 0); };
  EXPECT_THAT(refusal([&] { write({tensor}); }), HasSubstr("source: tensor w has a NaN in row 40"));
  tensor.read_row = [](int64_t /*row*/, std::span<float> /*values*/) { fail("no such row"); };
  EXPECT_EQ(refusal([&] { write({tensor}); }), "no such row");
  EXPECT_EQ(read_file(path_), old);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
}

TEST_F(Gguf, TheWriterRefusesWhatCouldNotBeRead) {
  const OutputTensor sound = numbered_rows("w", {32}, TensorType::kQ8_0);
  EXPECT_THAT(refusal([&] { write({sound, sound}); }), HasSubstr("occurs twice"));
  EXPECT_THAT(refusal([&] { write({numbered_rows("w", {33}, TensorType::kQ8_0)}); }), HasSubstr("not whole Q8_0"));
  EXPECT_THAT(refusal([&] { write({numbered_rows("w", {256}, TensorType::kQ2_K)}); }), HasSubstr("cannot make Q2_K"));
  EXPECT_THAT(refusal([&] { write({numbered_rows(std::string(64, 'w'), {1}, TensorType::kF32)}); }), HasSubstr("63"));
}

}  // namespace
}  // namespace khipu
