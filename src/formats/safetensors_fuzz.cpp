// The input is tried as a file. What follows its length is also tried as a header of the right length, and as an index.
#include <cstdlib>

#include "base/bytes.h"
#include "base/error.h"
#include "formats/safetensors.h"

namespace khipu {
namespace {

void read_tensors(std::string_view bytes) try {
  for (const CheckpointTensor& tensor : parse_safetensors(std::as_bytes(std::span(bytes)), "fuzz")) tensor.floats();
} catch (const Error&) {
  // A refusal is a right answer.
}

void read_index(std::string_view text) try {
  for (const std::string& name : parse_safetensors_index(text, "fuzz")) {
    const std::filesystem::path shard = (std::filesystem::path("/folder") / name).lexically_normal();
    if (!shard.string().starts_with("/folder/")) std::abort();
  }
} catch (const Error&) {
}

}  // namespace
}  // namespace khipu

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  khipu::read_tensors(input);
  if (size < sizeof(uint64_t)) return 0;
  const std::string_view header = input.substr(sizeof(uint64_t));
  std::string file = std::string(input).append(256, 'x');
  khipu::store_unaligned<uint64_t>(file.data(), header.size());
  khipu::read_tensors(file);
  khipu::read_index(header);
  return 0;
}
