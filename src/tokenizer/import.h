// A Hugging Face checkpoint's tokenizer, as the GGUF keys that llama.cpp's converter writes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace khipu {

class Metadata;

// Reads tokenizer.json, the configuration files beside it and the chat templates, and sets the `tokenizer.*` keys.
// `vocabulary_size` is the number of embedding rows: ids without a token become unused tokens.
// Without one, the vocabulary ends at its last token. Throws an Error that names the file and the item.
void import_tokenizer(const std::filesystem::path& checkpoint, std::optional<int64_t> vocabulary_size,
                      Metadata& metadata);

}  // namespace khipu
