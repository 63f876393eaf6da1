// Which type each tensor gets in a file of a given kind. The mixes are those of llama.cpp without an importance matrix.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf_writer.h"

namespace khipu {

// The values are those of `general.file_type`.
enum class FileType : uint32_t {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ8_0 = 7,
  kQ4_K_M = 15,
  kQ5_K_M = 17,
  kQ6_K = 18,
  kIQ4_XS = 30,
  kBF16 = 32,
};

// By name in any case, or by number; Q4_K and Q5_K mean the _M mixes. The Error lists the choices.
FileType parse_file_type(std::string_view name);
std::string_view file_type_name(FileType type);  // "Q4_K_M"
std::string file_type_choices();                 // "Q8_0, Q6_K, ..."

struct MixOptions {
  FileType file_type = FileType::kQ8_0;
  bool pure = false;  // every matrix gets the file's main type, where its rows allow
  std::optional<TensorType> output_type;
  std::optional<TensorType> token_embedding_type;
};

// Sets `type` of each matrix that the mix converts, going by all the tensors' GGUF names and shapes, and by the model's
// keys. The others (vectors, norms, routers, position tables) keep the type that they come with, so an importer starts
// all at F32. Also sets general.file_type and general.quantization_version.
void apply_mix(const MixOptions& options, Metadata& metadata, std::span<OutputTensor> tensors);

}  // namespace khipu
