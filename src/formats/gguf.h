// Reads GGUF files, versions 2 and 3, in place. It knows no architectures.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/metadata.h"
#include "formats/tensor_type.h"

namespace khipu {

// A tensor's sizes as GGUF orders them, the row length first: the reverse of PyTorch's order.
using Shape = std::vector<int64_t>;

std::string shape_text(const Shape& shape);  // "[576, 49152]"

// Its bytes have been checked to lie inside the file.
struct GgufTensor {
  std::string name;
  Shape shape;  // at most 4 sizes
  // May be one that khipu can measure but not compute with (I32, Q1_0...): find_traits is then null, and matrix() and
  // floats() throw.
  TensorType type = TensorType::kF32;
  std::span<const std::byte> bytes;
  std::string source;           // the path of the file or shard that holds it
  bool in_mapped_file = false;  // true for files opened by path

  int64_t size(size_t axis) const { return axis < shape.size() ? shape[axis] : 1; }
  int64_t values() const { return size(0) * size(1) * size(2) * size(3); }
  std::string_view type_name() const;

  // Rows of size(0) values, with all other axes run together: expert e of a 3-D tensor is
  // slice_rows(e * size(1), size(1)). Throws if the tensor is empty, or a count does not fit an int.
  Matrix matrix() const;
  // All values, decoded.
  std::vector<float> floats() const;
};

// Copies share the mapped files, and views of the tensors last as long as any copy.
class GgufFile {
 public:
  // One file, or the first shard of several. Every Error names the file, the item and the remedy.
  explicit GgufFile(const std::filesystem::path& path);
  // A single file in memory, which must outlive the result.
  GgufFile(std::span<const std::byte> bytes, const std::string& source);

  const std::string& source() const { return metadata_.source(); }  // the path
  uint32_t version() const { return version_; }
  int shards() const { return shards_; }
  uint64_t file_bytes() const { return file_bytes_; }  // of all shards

  const Metadata& metadata() const { return metadata_; }
  Metadata& metadata() { return metadata_; }  // changes stay in memory

  const std::vector<GgufTensor>& tensors() const { return tensors_; }
  const GgufTensor* find_tensor(std::string_view name) const;  // null if there is none
  const GgufTensor& tensor(std::string_view name) const;       // throws if there is none
  // Also throws if its shape is another. Trailing sizes of 1 do not count.
  const GgufTensor& tensor(std::string_view name, const Shape& expected) const;

 private:
  Metadata add_file(std::span<const std::byte> bytes, const std::string& source, std::shared_ptr<const void> mapping);
  Metadata add_file(const std::filesystem::path& path);
  void add_later_shards(const std::filesystem::path& first);

  uint32_t version_ = 0;
  int shards_ = 0;
  uint64_t file_bytes_ = 0;
  std::vector<std::shared_ptr<const void>> mappings_;
  std::vector<GgufTensor> tensors_;
  std::map<std::string, size_t, std::less<>> places_;
  Metadata metadata_;
};

}  // namespace khipu
