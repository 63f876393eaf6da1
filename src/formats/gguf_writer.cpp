#include "formats/gguf_writer.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <exception>

#include "base/bytes.h"
#include "base/error.h"
#include "base/files.h"
#include "base/mapping.h"
#include "formats/blocks.h"
#include "formats/gguf_header.h"
#include "formats/printable.h"

namespace khipu {
namespace {

constexpr uint32_t kVersion = 3;
constexpr uint64_t kAlignment = 32;
constexpr size_t kMaxNameBytes = 63;  // llama.cpp reads no more
constexpr int64_t kTaskValues = 1 << 15;
constexpr int64_t kPieceValues = 1 << 22;

int64_t columns_of(const OutputTensor& tensor) { return tensor.shape.empty() ? 1 : tensor.shape[0]; }

int64_t rows_of(const OutputTensor& tensor) {
  int64_t rows = columns_of(tensor) == 0 ? 0 : 1;
  for (size_t axis = 1; axis < tensor.shape.size(); ++axis) rows *= tensor.shape[axis];
  return rows;
}

size_t row_bytes_of(const OutputTensor& tensor) {
  const TypeTraits& layout = *find_stored_traits(tensor.type);
  return columns_of(tensor) / layout.block_values * layout.block_bytes;
}

template <class T>
void append(std::string& header, T number) {
  header.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void append_text(std::string& header, std::string_view text) {
  append<uint64_t>(header, text.size());
  header += text;
}

// NaN if there is one: the bits of magnitudes sort as their values do, with NaN last.
float largest_magnitude(std::span<const float> values) {
  uint32_t largest = 0;
  for (const float value : values) largest = std::max(largest, std::bit_cast<uint32_t>(value) & 0x7fffffffU);
  return std::bit_cast<float>(largest);
}

// Turns runs of one tensor's rows into bytes.
class Encoder {
 public:
  Encoder(const OutputTensor& tensor, const std::string& source) : tensor_(tensor), source_(source) {}

  // The result lasts until the next call.
  std::span<const std::byte> encode(int64_t first, int64_t count, ThreadPool& pool) {
    if (tensor_.read_row) piece_.resize(count * row_bytes_);
    const int64_t task_rows = divide_up(kTaskValues, columns_of(tensor_));
    std::vector<std::exception_ptr> errors(divide_up(count, task_rows));
    pool.run(static_cast<int>(errors.size()), [&](int task, int /*thread*/) {
      try {
        std::vector<float> values(columns_of(tensor_));
        for (int64_t row = task * task_rows; row < std::min(count, (task + 1) * task_rows); ++row) {
          if (tensor_.read_row) {
            encode_row(first + row, values, &piece_[row * row_bytes_]);
          } else {
            check_stored_row(first + row, values);
          }
        }
      } catch (...) {
        errors[task] = std::current_exception();
      }
    });
    for (const std::exception_ptr& error : errors) {
      if (error) std::rethrow_exception(error);
    }
    return tensor_.read_row ? piece_ : tensor_.bytes.subspan(first * row_bytes_, count * row_bytes_);
  }

 private:
  float checked_magnitude(int64_t row, std::span<const float> values) const {
    const float largest = largest_magnitude(values);
    if (!std::isfinite(largest)) {
      fail("{}: tensor {} has {} in row {}, so the weights are damaged. Download or convert them again", source_,
           printable(tensor_.name), std::isnan(largest) ? "a NaN" : "an infinity", row);
    }
    return largest;
  }

  void check_stored_row(int64_t row, std::span<float> values) const {
    if (find_traits(tensor_.type) == nullptr) return;
    dequantize(tensor_.type, &tensor_.bytes[row * row_bytes_], values);
    checked_magnitude(row, values);
  }

  void encode_row(int64_t row, std::span<float> values, std::byte* encoded) const {
    tensor_.read_row(row, values);
    const float largest = checked_magnitude(row, values);
    if (tensor_.read_packed) return tensor_.read_packed(row, encoded);
    quantize(tensor_.type, values, encoded);
    // Nothing smaller can overflow a 16-bit float, as a value or as a scale.
    constexpr float kAlwaysFits = 16384;
    if (largest < kAlwaysFits) return;
    dequantize(tensor_.type, encoded, values);
    if (!std::isfinite(largest_magnitude(values))) {
      fail("{}: tensor {} has a value of size {} in row {}, which is too large for {}. Use BF16 or F32", source_,
           printable(tensor_.name), largest, row, traits(tensor_.type).name);
    }
  }

  const OutputTensor& tensor_;
  const std::string& source_;
  const size_t row_bytes_ = row_bytes_of(tensor_);
  std::vector<std::byte> piece_;
};

void pad(OutputFile& file) { file.write(std::string(round_up(file.size(), kAlignment) - file.size(), '\0')); }

}  // namespace

GgufWriter::GgufWriter(Metadata metadata) : metadata_(std::move(metadata)) {
  for (const char* key : {"general.alignment", "split.no", "split.count", "split.tensors.count"}) metadata_.erase(key);
}

void GgufWriter::add(OutputTensor tensor) {
  const auto refuse = [&](const std::string& cause) {
    fail("{}: cannot write tensor {}: {}", metadata_.source(), printable(tensor.name), cause);
  };
  if (tensor.name.empty() || tensor.name.size() > kMaxNameBytes) {
    refuse(fmt::format("a name in GGUF has 1 to {} bytes", kMaxNameBytes));
  }
  if (tensor.shape.size() > 4) refuse(fmt::format("it has {} axes, and GGUF allows 4", tensor.shape.size()));
  const TypeTraits& layout = *find_stored_traits(tensor.type);
  if (tensor.read_row && !tensor.read_packed && !can_quantize(tensor.type)) {
    refuse(fmt::format("khipu cannot make {} blocks", layout.name));
  }
  if (columns_of(tensor) % layout.block_values != 0) {
    refuse(fmt::format("its rows of {} values are not whole {} blocks of {}", columns_of(tensor), layout.name,
                       layout.block_values));
  }
  if (!offsets_.emplace(tensor.name, data_bytes_).second) refuse("the name occurs twice");
  const uint64_t bytes = rows_of(tensor) * row_bytes_of(tensor);
  assert(tensor.read_row || tensor.bytes.size() == bytes);
  data_bytes_ += round_up(bytes, kAlignment);
  tensors_.push_back(std::move(tensor));
}

std::string GgufWriter::header() const {
  std::string header = "GGUF";
  append(header, kVersion);
  append<uint64_t>(header, tensors_.size());
  append<uint64_t>(header, metadata_.entries().size());
  for (const auto& [key, value] : metadata_.entries()) {
    append_text(header, key);
    if (value.is_array()) append(header, ValueType::kArray);
    append(header, value.type());
    if (value.is_array()) append<uint64_t>(header, value.size());
    header.append(reinterpret_cast<const char*>(value.encoded_items().data()), value.encoded_items().size());
  }
  for (const OutputTensor& tensor : tensors_) {
    append_text(header, tensor.name);
    append<uint32_t>(header, tensor.shape.size());
    for (const int64_t size : tensor.shape) append(header, size);
    append(header, tensor.type);
    append(header, offsets_.at(tensor.name));
  }
  header.resize(round_up(header.size(), kAlignment));
  return header;
}

uint64_t GgufWriter::file_bytes() const { return header().size() + data_bytes_; }

void GgufWriter::write(const std::filesystem::path& path, ThreadPool& pool, const Progress& progress) const {
  OutputFile file(path);
  file.write(header());
  const uint64_t total = file.size() + data_bytes_;
  for (const OutputTensor& tensor : tensors_) {
    Encoder encoder(tensor, metadata_.source());
    const int64_t rows = rows_of(tensor);
    for (int64_t first = 0; first < rows;) {
      const int64_t count = std::min(rows - first, divide_up(kPieceValues, columns_of(tensor)));
      file.write(encoder.encode(first, count, pool));
      first += count;
      if (first == rows) pad(file);
      if (!tensor.mapped_source.empty()) release_file_pages(tensor.mapped_source);
      if (progress) progress(file.size(), total);
    }
  }
  assert(file.size() == total);
  file.commit();
}

}  // namespace khipu
