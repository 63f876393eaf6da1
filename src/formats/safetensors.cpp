#include "formats/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "formats/blocks.h"
#include "formats/file_errors.h"
#include "formats/printable.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;

// The format's own limit on the header is 100 MB.
constexpr JsonLimits kHeaderLimits = {.bytes = 100'000'000, .values = 8'000'000, .depth = 16};
constexpr uint64_t kMaxValues = uint64_t{1} << 56;  // so that no product of sizes overflows

// 0 for a dtype that khipu does not know. Such a tensor may be a buffer that nobody reads.
uint64_t dtype_bytes(std::string_view dtype) {
  constexpr std::pair<std::string_view, int> kDtypes[] = {
      {"F64", 8}, {"F32", 4}, {"F16", 2}, {"BF16", 2}, {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"F8_E8M0", 1}, {"I64", 8},
      {"I32", 4}, {"I16", 2}, {"I8", 1},  {"U64", 8},  {"U32", 4},     {"U16", 2},     {"U8", 1},      {"BOOL", 1}};
  for (const auto& [name, bytes] : kDtypes) {
    if (name == dtype) return bytes;
  }
  return 0;
}

// Null unless `object` has such a member.
const Json* member(const Json& object, const char* key, Json::value_t type) {
  const auto found = object.find(key);
  return found != object.end() && found->type() == type ? &*found : nullptr;
}

const Json* list_of_counts(const Json& object, const char* key) {
  const Json* list = member(object, key, Json::value_t::array);
  const auto is_count = [](const Json& item) { return item.is_number_unsigned(); };
  return list != nullptr && std::all_of(list->begin(), list->end(), is_count) ? list : nullptr;
}

CheckpointTensor parse_tensor(const std::string& name, const Json& entry, std::span<const std::byte> data,
                              const std::string& source) {
  const auto damaged = [&](std::string_view fault) { return fmt::format("tensor {} {}", printable(name), fault); };
  const Json* dtype = member(entry, "dtype", Json::value_t::string);
  const Json* shape = list_of_counts(entry, "shape");
  const Json* offsets = list_of_counts(entry, "data_offsets");
  if (dtype == nullptr) fail_damaged(source, damaged("has no valid dtype"));
  if (shape == nullptr) fail_damaged(source, damaged("has no valid shape"));
  if (offsets == nullptr || offsets->size() != 2) fail_damaged(source, damaged("has no valid data_offsets"));

  CheckpointTensor tensor{.name = name, .dtype = dtype->get<std::string>(), .source = source};
  uint64_t values = 1;
  uint64_t room = kMaxValues;
  for (const Json& item : *shape) {
    const auto size = item.get<uint64_t>();
    if (size > room) fail_damaged(source, damaged(fmt::format("has the impossible size {}", size)));
    room /= std::max<uint64_t>(size, 1);
    values *= size;
    tensor.shape.push_back(static_cast<int64_t>(size));
  }
  const auto start = offsets->front().get<uint64_t>();
  const auto end = offsets->back().get<uint64_t>();
  if (start > end) fail_damaged(source, damaged("ends before it starts"));
  if (end > data.size()) fail_damaged(source, damaged("runs past the end of the file"));
  if (const uint64_t each = dtype_bytes(tensor.dtype); each != 0 && end - start != values * each) {
    fail_damaged(source, damaged(fmt::format("has {} bytes for {} values of {}", end - start, values, tensor.dtype)));
  }
  tensor.bytes = data.subspan(start, end - start);
  return tensor;
}

// Overlapping tensors would let a small file ask for a vast import.
void refuse_overlaps(const std::vector<CheckpointTensor>& tensors) {
  std::map<const std::byte*, const CheckpointTensor*> by_start;
  const auto refuse = [](const CheckpointTensor& tensor) {
    fail_damaged(tensor.source, fmt::format("tensor {} overlaps another tensor", printable(tensor.name)));
  };
  for (const CheckpointTensor& tensor : tensors) {
    if (!tensor.bytes.empty() && !by_start.emplace(tensor.bytes.data(), &tensor).second) refuse(tensor);
  }
  const std::byte* end = nullptr;
  for (const auto& [start, tensor] : by_start) {
    if (end != nullptr && start < end) refuse(*tensor);
    end = start + tensor->bytes.size();
  }
}

fs::path choose_in_folder(const fs::path& folder) {
  std::error_code error;
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (fs::exists(folder / name, error)) return folder / name;
  }
  std::vector<fs::path> others;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().extension() == ".safetensors") others.push_back(entry->path());
  }
  if (error) fail("cannot list {}: {}", folder.string(), error.message());
  if (others.empty()) {
    fail("{} has no safetensors file. Download the checkpoint's model.safetensors, or name a GGUF file",
         folder.string());
  }
  if (others.size() > 1) {
    fail("{} has {} safetensors files and no model.safetensors.index.json. Download the index too", folder.string(),
         others.size());
  }
  return others.front();
}

}  // namespace

Matrix CheckpointTensor::matrix() const {
  if (dtype != "F32" && dtype != "F16" && dtype != "BF16") {
    fail("{}: tensor {} has dtype {}, which is not supported. Use a checkpoint in F32, F16 or BF16, or a GGUF file",
         source, printable(name), printable(dtype));
  }
  const TensorType type = *parse_tensor_type(dtype);
  return checked_matrix({.type = type, .data = bytes.data(), .in_mapped_file = in_mapped_file},
                        static_cast<int64_t>(bytes.size() / traits(type).block_bytes), shape.empty() ? 1 : shape.back(),
                        source, name);
}

std::vector<float> CheckpointTensor::floats() const {
  const Matrix all = matrix();
  std::vector<float> decoded(static_cast<size_t>(all.rows) * all.columns);
  dequantize(all.type, all.data, decoded);
  return decoded;
}

std::vector<int64_t> CheckpointTensor::integers() const {
  if (dtype != "I32" && dtype != "I64") {
    fail("{}: tensor {} has dtype {}, and should hold integers", source, printable(name), printable(dtype));
  }
  std::vector<int64_t> decoded;
  for (size_t at = 0; at < bytes.size(); at += dtype_bytes(dtype)) {
    decoded.push_back(dtype == "I32" ? load_unaligned<int32_t>(&bytes[at]) : load_unaligned<int64_t>(&bytes[at]));
  }
  return decoded;
}

std::vector<CheckpointTensor> parse_safetensors(std::span<const std::byte> bytes, const std::string& source) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  constexpr size_t kStart = sizeof(uint64_t);
  if (text.size() <= kStart || text[kStart] != '{') fail_wrong_format(source, "safetensors", bytes);
  const auto length = load_unaligned<uint64_t>(bytes.data());
  if (length > text.size() - kStart) {
    fail_damaged(source, fmt::format("its header of {} bytes runs past the end of the file", length));
  }
  Json header;
  try {
    header = parse_json(text.substr(kStart, length), "its header", kHeaderLimits);
  } catch (const Error& error) {
    fail_damaged(source, error.what());
  }
  std::vector<CheckpointTensor> tensors;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name != "__metadata__") tensors.push_back(parse_tensor(name, entry, bytes.subspan(kStart + length), source));
  }
  refuse_overlaps(tensors);
  return tensors;
}

std::vector<std::string> parse_safetensors_index(std::string_view text, const std::string& source) {
  const Json index = parse_json(text, source, kHeaderLimits);
  const Json* places = member(index, "weight_map", Json::value_t::object);
  if (places == nullptr || places->empty()) fail_damaged(source, "it has no weight_map");
  std::set<std::string> names;
  for (const auto& [tensor, place] : places->get_ref<const Json::object_t&>()) {
    if (!place.is_string()) fail_damaged(source, fmt::format("tensor {} has no file name", printable(tensor)));
    const auto& name = place.get_ref<const std::string&>();
    if (names.contains(name)) continue;
    // Links are followed, since Hugging Face's cache is made of them: only the name is the index's own claim.
    const fs::path path = fs::path(name).lexically_normal();
    if (name.empty() || printable(name, 1024) != name || path.is_absolute() || *path.begin() == "..") {
      fail_damaged(source, fmt::format("it puts tensor {} in \"{}\", which is not a file inside its folder",
                                       printable(tensor), printable(name)));
    }
    names.insert(path.string());
  }
  return {names.begin(), names.end()};
}

Safetensors::Safetensors(const fs::path& path) {
  std::error_code ignored;
  const fs::path chosen = fs::is_directory(path, ignored) ? choose_in_folder(path) : path;
  chosen.extension() == ".json" ? add_shards(chosen) : add_file(chosen);
  for (CheckpointTensor& tensor : tensors_) {
    if (tensor.dtype != "F8_E4M3") continue;
    const auto before = [&](const char* part) { return tensor.name.substr(0, tensor.name.rfind(part)); };
    for (const std::string& name :
         {tensor.name + "_scale_inv", before(".weight") + ".scale", before(".shard_") + ".weight_scale"}) {
      if (tensor.scales == nullptr) tensor.scales = find_tensor(name);
    }
  }
}

void Safetensors::add_shards(const fs::path& index) {
  files_.push_back(index);
  for (const std::string& name : parse_safetensors_index(read_file(index, kHeaderLimits.bytes), index.string())) {
    const fs::path shard = index.parent_path() / name;
    if (std::error_code error; !fs::exists(shard, error) && !error) {
      fail("{} is missing, and {} lists it. Download it too", shard.string(), index.filename().string());
    }
    add_file(shard);
  }
}

void Safetensors::add_file(const fs::path& path) {
  files_.push_back(path);
  mappings_.push_back(Mapping::of_file(path));
  for (CheckpointTensor& tensor : parse_safetensors(mappings_.back().bytes(), path.string())) {
    const auto [place, is_new] = places_.emplace(tensor.name, tensors_.size());
    if (!is_new) {
      fail_damaged(tensor.source,
                   fmt::format("tensor {} is also in {}", printable(tensor.name), tensors_[place->second].source));
    }
    tensor.in_mapped_file = true;
    tensors_.push_back(std::move(tensor));
  }
}

const CheckpointTensor* Safetensors::find_tensor(std::string_view name) const {
  const auto place = places_.find(name);
  return place == places_.end() ? nullptr : &tensors_[place->second];
}

const CheckpointTensor& Safetensors::tensor(std::string_view name) const {
  const CheckpointTensor* found = find_tensor(name);
  if (found == nullptr) fail("{}: tensor {} is missing. Download the checkpoint again", files_.front().string(), name);
  return *found;
}

}  // namespace khipu
