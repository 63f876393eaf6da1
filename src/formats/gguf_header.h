// Parses one GGUF file's bytes. GgufFile is the way in for everyone else.
#pragma once

#include "formats/gguf.h"

namespace khipu {

struct GgufHeader {
  uint32_t version = 0;
  Metadata metadata;
  std::vector<GgufTensor> tensors;  // inside the file, and not overlapping
};

// The metadata's values keep `owner` alive. It is null unless `bytes` are a mapped file.
GgufHeader parse_gguf_header(std::span<const std::byte> bytes, const std::string& source,
                             const std::shared_ptr<const void>& owner);

// Also knows the types that khipu can measure but not compute with. Null for an unknown id.
const TypeTraits* find_stored_traits(TensorType type);

}  // namespace khipu
