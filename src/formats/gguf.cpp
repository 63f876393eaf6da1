#include "formats/gguf.h"

#include "base/error.h"
#include "base/mapping.h"
#include "formats/blocks.h"
#include "formats/file_errors.h"
#include "formats/gguf_header.h"
#include "formats/printable.h"

namespace khipu {
namespace {

std::string shard_suffix(uint32_t index, uint32_t count) {
  return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count);
}

Shape without_trailing_ones(Shape shape) {
  while (!shape.empty() && shape.back() == 1) shape.pop_back();
  return shape;
}

}  // namespace

std::string shape_text(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

std::string_view GgufTensor::type_name() const { return find_stored_traits(type)->name; }

Matrix GgufTensor::matrix() const {
  if (find_traits(type) == nullptr) {
    fail("{}: tensor {} has type {}, which is not supported. Use another quantisation of the model, such as Q4_K_M",
         source, printable(name), type_name());
  }
  return checked_matrix({.type = type, .data = bytes.data(), .in_mapped_file = in_mapped_file}, values(), size(0),
                        source, name);
}

std::vector<float> GgufTensor::floats() const {
  const Matrix all = matrix();
  std::vector<float> decoded(values());
  dequantize(all.type, all.data, decoded);
  return decoded;
}

GgufFile::GgufFile(const std::filesystem::path& path) {
  metadata_ = add_file(path);
  add_later_shards(path);
}

GgufFile::GgufFile(std::span<const std::byte> bytes, const std::string& source) {
  metadata_ = add_file(bytes, source, nullptr);
}

Metadata GgufFile::add_file(const std::filesystem::path& path) {
  const auto mapping = std::make_shared<const Mapping>(Mapping::of_file(path));
  return add_file(mapping->bytes(), path.string(), mapping);
}

Metadata GgufFile::add_file(std::span<const std::byte> bytes, const std::string& source,
                            std::shared_ptr<const void> mapping) {
  GgufHeader header = parse_gguf_header(bytes, source, mapping);
  for (GgufTensor& tensor : header.tensors) {
    if (!places_.emplace(tensor.name, tensors_.size()).second) {
      fail_damaged(source, fmt::format("tensor {} occurs twice", printable(tensor.name)));
    }
    tensors_.push_back(std::move(tensor));
  }
  mappings_.push_back(std::move(mapping));
  version_ = header.version;
  file_bytes_ += bytes.size();
  ++shards_;
  return std::move(header.metadata);
}

void GgufFile::add_later_shards(const std::filesystem::path& first) {
  // A merged file keeps the keys, with a count of 0.
  const auto count = metadata_.get_or<uint32_t>("split.count", 1);
  if (count <= 1) return;
  const std::string suffix = shard_suffix(0, count);
  if (const auto index = metadata_.get<uint32_t>("split.no"); index != 0) {
    fail("{} is shard {} of {}. Name the first, whose name ends in {}", source(), index + 1, count, suffix);
  }
  std::string prefix = first.string();
  if (!prefix.ends_with(suffix)) {
    // A link may have any name.
    std::error_code ignored;
    prefix = std::filesystem::canonical(first, ignored).string();
  }
  if (!prefix.ends_with(suffix)) {
    fail("{} is the first of {} shards, which are found by name. Rename it to end in {}", source(), count, suffix);
  }
  prefix.resize(prefix.size() - suffix.size());

  for (uint32_t index = 1; index < count; ++index) {
    const std::string path = prefix + shard_suffix(index, count);
    if (std::error_code error; !std::filesystem::exists(path, error) && !error) {
      fail("{} is missing: it is shard {} of {}. Download it to the same folder as the first", path, index + 1, count);
    }
    const Metadata keys = add_file(path);
    if (keys.find<uint32_t>("split.no") != index || keys.find<uint32_t>("split.count") != count) {
      fail_damaged(path, fmt::format("its split.no and split.count are not those of shard {} of {}", index + 1, count));
    }
  }
  if (const auto total = metadata_.get_or<uint64_t>("split.tensors.count", tensors_.size()); total != tensors_.size()) {
    fail("{}: split.tensors.count is {}, but the shards hold {} tensors. Download all of them again, from one release",
         source(), total, tensors_.size());
  }
}

const GgufTensor* GgufFile::find_tensor(std::string_view name) const {
  const auto place = places_.find(name);
  return place == places_.end() ? nullptr : &tensors_[place->second];
}

const GgufTensor& GgufFile::tensor(std::string_view name) const {
  const GgufTensor* found = find_tensor(name);
  if (found == nullptr) fail("{}: tensor {} is missing. Download or convert the model again", source(), name);
  return *found;
}

const GgufTensor& GgufFile::tensor(std::string_view name, const Shape& expected) const {
  const GgufTensor& found = tensor(name);
  if (without_trailing_ones(found.shape) != without_trailing_ones(expected)) {
    fail("{}: tensor {} has shape {}, but the model's keys call for {}. Download or convert the model again",
         found.source, name, shape_text(found.shape), shape_text(expected));
  }
  return found;
}

}  // namespace khipu
