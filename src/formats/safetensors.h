// Reads a checkpoint's safetensors files in place. It knows no architectures.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapping.h"
#include "formats/tensor_type.h"

namespace khipu {

// Its bytes have been checked to lie inside the file. They need not be aligned.
struct CheckpointTensor {
  std::string name;
  std::vector<int64_t> shape;  // in PyTorch's order, the row length last
  std::string dtype;           // as the file spells it: "BF16", "I64", "BOOL"
  std::span<const std::byte> bytes;
  std::string source;           // the path of the file that holds it
  bool in_mapped_file = false;  // true for files opened by path
  // Of an F8_E4M3 tensor in a Safetensors: its factors, if there are any. They are in NAME_scale_inv, despite that
  // name; in MODULE.scale; or for the shards of a table, in TABLE.weight_scale.
  const CheckpointTensor* scales = nullptr;

  // Rows as long as the last axis, for dequantize(). Throws unless the dtype is F32, F16 or BF16, or if the tensor is
  // empty, or a count does not fit an int.
  Matrix matrix() const;
  // All values, decoded.
  std::vector<float> floats() const;
  // The same. Throws unless the dtype is I32 or I64.
  std::vector<int64_t> integers() const;
};

// The tensors of one file in memory, in the header's order.
std::vector<CheckpointTensor> parse_safetensors(std::span<const std::byte> bytes, const std::string& source);

// The files that an index (model.safetensors.index.json) names, relative to its folder, sorted and without repeats.
// Throws if one would lie outside that folder.
std::vector<std::string> parse_safetensors_index(std::string_view text, const std::string& source);

class Safetensors {
 public:
  // A safetensors file; an index (*.json); or a folder with model.safetensors, model.safetensors.index.json, or just
  // one other *.safetensors file.
  explicit Safetensors(const std::filesystem::path& path);

  // Every file that was read: the index first, if there is one.
  const std::vector<std::filesystem::path>& files() const { return files_; }
  const std::vector<CheckpointTensor>& tensors() const { return tensors_; }
  const CheckpointTensor* find_tensor(std::string_view name) const;  // null if there is none
  const CheckpointTensor& tensor(std::string_view name) const;       // throws if there is none

 private:
  void add_file(const std::filesystem::path& path);
  void add_shards(const std::filesystem::path& index);

  std::vector<std::filesystem::path> files_;
  std::vector<Mapping> mappings_;
  std::vector<CheckpointTensor> tensors_;
  std::map<std::string, size_t, std::less<>> places_;
};

}  // namespace khipu
