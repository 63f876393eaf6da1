// Whatever parses is then read in every way that a loader would read it.
#include "base/error.h"
#include "formats/gguf.h"

namespace khipu {
namespace {

template <class Action>
void attempt(const Action& action) {
  try {
    action();
  } catch (const Error&) {
    // A refusal is a right answer.
  }
}

template <class... T>
void read_as(const Metadata& metadata, const Metadata::Entry& entry) {
  if (entry.value.is_array()) {
    (attempt([&] { metadata.get_array<T>(entry.key); }), ...);
  } else {
    (attempt([&] { metadata.get<T>(entry.key); }), ...);
  }
}

void read_all(std::span<const std::byte> bytes) {
  const GgufFile file(bytes, "fuzz.gguf");
  for (const Metadata::Entry& entry : file.metadata().entries()) {
    entry.value.text(SIZE_MAX);
    read_as<bool, int32_t, uint64_t, float, std::string>(file.metadata(), entry);
  }
  for (const GgufTensor& tensor : file.tensors()) attempt([&] { file.tensor(tensor.name, tensor.shape).floats(); });
}

}  // namespace
}  // namespace khipu

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  khipu::attempt([&] { khipu::read_all(std::as_bytes(std::span(data, size))); });
  return 0;
}
