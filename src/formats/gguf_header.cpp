#include "formats/gguf_header.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"
#include "formats/file_errors.h"
#include "formats/printable.h"

namespace khipu {
namespace {

// Far above any real file. They bound the time and memory that a hostile one can take.
constexpr uint64_t kMaxKeys = 1 << 16;
constexpr uint64_t kMaxTensors = 1 << 18;
constexpr uint64_t kMaxArrayItems = 1 << 24;
constexpr uint64_t kMaxNameBytes = 1024;
constexpr int64_t kMaxValues = int64_t{1} << 56;  // so that no product of sizes overflows

constexpr uint32_t kMaxRank = 4;

constexpr TypeTraits kStorageOnlyTypes[] = {
    {TensorType{9}, "Q8_1", 32, 36}, {TensorType{15}, "Q8_K", 256, 292}, {TensorType{24}, "I8", 1, 1},
    {TensorType{25}, "I16", 1, 2},   {TensorType{26}, "I32", 1, 4},      {TensorType{27}, "I64", 1, 8},
    {TensorType{28}, "F64", 1, 8},   {TensorType{41}, "Q1_0", 128, 18},  {TensorType{42}, "Q2_0", 64, 18},
};

class Parser {
 public:
  Parser(std::span<const std::byte> bytes, const std::string& source, const std::shared_ptr<const void>& owner)
      : bytes_(bytes), source_(source), owner_(owner) {}

  GgufHeader parse() {
    if (bytes_.size() < 4 || text_of(take(4)) != "GGUF") fail_wrong_format(source_, "GGUF", bytes_);
    GgufHeader header{read_version(), Metadata(source_)};
    const uint64_t tensors = read_count("tensors", 24, kMaxTensors);
    const uint64_t keys = read_count("keys", 13, kMaxKeys);
    for (uint64_t index = 0; index < keys; ++index) {
      const std::string_view key = read_name("key", index);
      if (header.metadata.has(key)) damaged("occurs twice");
      header.metadata.set(key, read_value());
    }
    std::vector<Extent> extents;
    for (uint64_t index = 0; index < tensors; ++index) {
      header.tensors.push_back(read_tensor(index));
      extents.push_back({read<uint64_t>(), stored_bytes(header.tensors.back()), index});
    }
    place(header, extents);
    return header;
  }

 private:
  struct Extent {
    uint64_t offset;  // from the start of the data
    uint64_t bytes;
    size_t tensor;
  };

  static std::string_view text_of(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  void describe(std::string_view kind, std::string_view name) { item_ = fmt::format("{} {}", kind, printable(name)); }
  [[noreturn]] void damaged(std::string_view fault) const { fail_damaged(source_, fmt::format("{} {}", item_, fault)); }
  uint64_t left() const { return bytes_.size() - position_; }

  std::span<const std::byte> take(uint64_t count) {
    if (count > left()) damaged(fmt::format("runs past the end of the file, at byte {}", bytes_.size()));
    position_ += count;
    return bytes_.subspan(position_ - count, count);
  }

  template <class T>
  T read() {
    return load_unaligned<T>(take(sizeof(T)).data());
  }

  uint32_t read_version() {
    const auto version = read<uint32_t>();
    if (version == 2 || version == 3) return version;
    if (version == 2U << 24 || version == 3U << 24) {
      fail("{} is a big-endian GGUF file, which is not supported. Use the model's little-endian file", source_);
    }
    fail("{} has GGUF version {}, and only versions 2 and 3 are supported. {}", source_, version,
         version < 2 ? "Convert the model again" : "Update khipu, or download the file again");
  }

  uint64_t read_count(std::string_view things, uint64_t least_bytes_each, uint64_t limit) {
    const auto count = read<uint64_t>();
    if (count > left() / least_bytes_each) {
      damaged(
          fmt::format("claims {} {}, which run past the end of the file, at byte {}", count, things, bytes_.size()));
    }
    if (count > limit) damaged(fmt::format("claims {} {}, over the limit of {}", count, things, limit));
    return count;
  }

  std::string_view read_name(std::string_view kind, uint64_t index) {
    item_ = fmt::format("the name of {} {}", kind, index + 1);
    const std::string_view name = text_of(take(read_count("bytes", 1, kMaxNameBytes)));
    if (name.empty()) damaged("is empty");
    describe(kind, name);
    return name;
  }

  ValueType read_value_type() {
    const auto id = read<uint32_t>();
    if (id > static_cast<uint32_t>(ValueType::kF64)) damaged(fmt::format("has the unknown value type {}", id));
    return ValueType{id};
  }

  MetadataValue read_value() {
    ValueType type = read_value_type();
    const bool is_array = type == ValueType::kArray;
    if (is_array) type = read_value_type();
    if (type == ValueType::kArray) {
      fail("{}: {} is an array of arrays, which is not supported. Convert the model without it", source_, item_);
    }
    const size_t item_bytes = value_type_bytes(type);
    const uint64_t size = is_array ? read_count("items", item_bytes == 0 ? 8 : item_bytes, kMaxArrayItems) : 1;
    const uint64_t start = position_;
    if (type == ValueType::kString) {
      for (uint64_t index = 0; index < size; ++index) take(read<uint64_t>());
    } else {
      take(size * item_bytes);
    }
    return MetadataValue({type, is_array, size, bytes_.subspan(start, position_ - start), owner_});
  }

  GgufTensor read_tensor(uint64_t index) {
    GgufTensor tensor{.name = std::string(read_name("tensor", index)), .source = source_, .in_mapped_file = !!owner_};
    const auto rank = read<uint32_t>();
    if (rank > kMaxRank) damaged(fmt::format("has {} axes, and GGUF allows {}", rank, kMaxRank));
    int64_t room = kMaxValues;
    for (uint32_t axis = 0; axis < rank; ++axis) {
      const auto size = read<int64_t>();
      if (size < 0 || size > room) damaged(fmt::format("has the impossible size {} on axis {}", size, axis));
      room /= std::max<int64_t>(size, 1);
      tensor.shape.push_back(size);
    }
    tensor.type = TensorType{read<uint32_t>()};
    return tensor;
  }

  uint64_t stored_bytes(const GgufTensor& tensor) const {
    const TypeTraits* layout = find_stored_traits(tensor.type);
    if (layout == nullptr) {
      fail("{}: {} has type {}, which is not supported. Use another quantisation of the model, such as Q4_K_M", source_,
           item_, static_cast<uint32_t>(tensor.type));
    }
    if (tensor.size(0) % layout->block_values != 0) {
      damaged(fmt::format("has rows of {} values, which are not whole {} blocks of {}", tensor.size(0), layout->name,
                          layout->block_values));
    }
    return tensor.values() / layout->block_values * layout->block_bytes;
  }

  void place(GgufHeader& header, std::vector<Extent>& extents) {
    describe("key", "general.alignment");
    const uint64_t alignment = header.metadata.get_or<uint32_t>("general.alignment", 32);
    if (!std::has_single_bit(alignment)) damaged(fmt::format("is {}, which is not a power of two", alignment));
    // A file without tensors need not have the padding.
    const auto data = bytes_.subspan(std::min<uint64_t>(round_up(position_, alignment), bytes_.size()));
    std::ranges::stable_sort(extents, {}, &Extent::offset);
    uint64_t end = 0;
    for (const Extent& extent : extents) {
      GgufTensor& tensor = header.tensors[extent.tensor];
      describe("tensor", tensor.name);
      if (extent.offset > data.size() || extent.bytes > data.size() - extent.offset) {
        damaged(fmt::format("runs past the end of the file, at byte {}", bytes_.size()));
      }
      if (extent.offset % alignment != 0) damaged(fmt::format("does not start at a multiple of {} bytes", alignment));
      if (extent.bytes != 0 && extent.offset < end) damaged("overlaps another tensor");
      end = std::max(end, extent.offset + extent.bytes);
      tensor.bytes = data.subspan(extent.offset, extent.bytes);
    }
  }

  std::span<const std::byte> bytes_;
  const std::string& source_;
  const std::shared_ptr<const void>& owner_;
  uint64_t position_ = 0;
  std::string item_ = "the header";  // what is being read, for errors
};

}  // namespace

const TypeTraits* find_stored_traits(TensorType type) {
  const auto* other = std::ranges::find(kStorageOnlyTypes, type, &TypeTraits::type);
  return other == std::end(kStorageOnlyTypes) ? find_traits(type) : other;
}

GgufHeader parse_gguf_header(std::span<const std::byte> bytes, const std::string& source,
                             const std::shared_ptr<const void>& owner) {
  return Parser(bytes, source, owner).parse();
}

}  // namespace khipu
