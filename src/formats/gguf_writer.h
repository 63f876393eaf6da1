// Writes a GGUF file, version 3, a few megabytes at a time.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "formats/gguf.h"

namespace khipu {

// A tensor to write. Its data is asked for only during GgufWriter::write.
struct OutputTensor {
  std::string name;
  Shape shape;  // the row length first
  TensorType type = TensorType::kF32;
  // Fills `values` with one row, counting rows over all other axes. Called from several threads at once, in roughly
  // rising order. It may throw.
  std::function<void(int64_t row, std::span<float> values)> read_row;
  // With `read_row`, if the source has the same row in `type`: fills those bytes, in place of quantising the values.
  std::function<void(int64_t row, std::byte* packed)> read_packed;
  // Without `read_row`: the data, already in `type`.
  std::span<const std::byte> bytes;
  // The part of a mapped file that the data comes from, if any. Its pages are released as the writing goes on, which
  // keeps resident memory small. Never give memory that is not a mapped file: it would be zeroed.
  std::span<const std::byte> mapped_source;
};

class GgufWriter {
 public:
  // The keys of the source's layout (general.alignment, split.*) are dropped.
  explicit GgufWriter(Metadata metadata);

  // Throws if the name is taken or too long, or the rows are not whole blocks of a type that can be written.
  void add(OutputTensor tensor);

  // The size that the file will have.
  uint64_t file_bytes() const;

  // The file appears whole or not at all. Throws, naming the tensor, if a row holds a NaN or an infinity, or a value
  // too large for its type. `progress` is called after each piece, and may throw to stop the writing.
  using Progress = std::function<void(uint64_t written_bytes, uint64_t file_bytes)>;
  void write(const std::filesystem::path& path, ThreadPool& pool, const Progress& progress = {}) const;

 private:
  std::string header() const;

  Metadata metadata_;
  std::vector<OutputTensor> tensors_;
  std::map<std::string, uint64_t, std::less<>> offsets_;  // from the start of the data
  uint64_t data_bytes_ = 0;
};

}  // namespace khipu
