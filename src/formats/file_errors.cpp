#include "formats/file_errors.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/printable.h"

namespace khipu {
namespace {

std::string_view diagnosis(std::string_view start) {
  if (start.empty()) return "it is empty. Download it again";
  if (start.starts_with("version https://git-lfs")) return "it is a Git LFS pointer. Run `git lfs pull` in its folder";
  if (start.starts_with("GGUF")) return "it is a GGUF file. Give it a name that ends in .gguf";
  if (start.starts_with("PK\3\4")) {
    return "it is a zip archive or a PyTorch pickle. Use the model's GGUF or safetensors files";
  }
  for (const std::string_view magic : {"lmgg", "fmgg", "tjgg"}) {
    if (start.starts_with(magic)) return "it has the older GGML format, which is not supported. Use a GGUF file";
  }
  if (start.find_first_not_of('\0') == std::string_view::npos) {
    return "it starts with zeros, as an unfinished download does. Download it again";
  }
  if (start.size() > 9 && start.substr(5, 4) == std::string_view("\0\0\0{", 4)) {
    return "it looks like safetensors. Name the checkpoint's folder instead";
  }
  const size_t first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (first != std::string_view::npos && (start[first] == '<' || start[first] == '{')) {
    return "it is text, perhaps a server's error page. Check the address and download it again";
  }
  return "it starts with other bytes. Check the path, or download it again";
}

}  // namespace

void fail_damaged(std::string_view source, std::string_view cause) {
  fail("{} is damaged: {}. Download or convert it again", source, cause);
}

void fail_wrong_format(std::string_view source, std::string_view format, std::span<const std::byte> bytes) {
  const std::string_view start(reinterpret_cast<const char*>(bytes.data()), std::min<size_t>(bytes.size(), 64));
  fail("{} is not a {} file: {}", source, format, diagnosis(start));
}

Matrix checked_matrix(Matrix matrix, int64_t values, int64_t columns, std::string_view source, std::string_view name) {
  if (values == 0) fail_damaged(source, fmt::format("tensor {} is empty", printable(name)));
  const int64_t rows = values / columns;
  if (!std::in_range<int>(rows) || !std::in_range<int>(columns)) {
    fail("{}: tensor {} has {} rows of {} values, and khipu supports under 2^31 of either. Use a smaller model", source,
         printable(name), rows, columns);
  }
  matrix.rows = static_cast<int>(rows);
  matrix.columns = static_cast<int>(columns);
  return matrix;
}

}  // namespace khipu
