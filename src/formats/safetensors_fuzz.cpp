// The input is tried as a file, as the header of a file with some data, and as an index.
#include <cstdlib>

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
  const uint64_t length = size;
  khipu::read_tensors(
      std::string(reinterpret_cast<const char*>(&length), sizeof length).append(input).append(256, 'x'));
  khipu::read_index(input);
  return 0;
}
