// The metadata keys of a tokenizer. Those under `tokenizer.khipu` hold what a checkpoint says and llama.cpp's keys
// cannot.
#pragma once

#include <string_view>

#include "base/error.h"
#include "formats/metadata.h"

namespace khipu::tokenizer_keys {

inline constexpr std::string_view kModel = "tokenizer.ggml.model";
inline constexpr std::string_view kPre = "tokenizer.ggml.pre";
inline constexpr std::string_view kTokens = "tokenizer.ggml.tokens";
inline constexpr std::string_view kTypes = "tokenizer.ggml.token_type";
inline constexpr std::string_view kScores = "tokenizer.ggml.scores";
inline constexpr std::string_view kMerges = "tokenizer.ggml.merges";
inline constexpr std::string_view kAddBos = "tokenizer.ggml.add_bos_token";
inline constexpr std::string_view kAddEos = "tokenizer.ggml.add_eos_token";
inline constexpr std::string_view kAddSpacePrefix = "tokenizer.ggml.add_space_prefix";
inline constexpr std::string_view kRemoveExtraSpaces = "tokenizer.ggml.remove_extra_whitespaces";
inline constexpr std::string_view kCharsmap = "tokenizer.ggml.precompiled_charsmap";
inline constexpr std::string_view kLowercase = "tokenizer.ggml.normalizer.lowercase";
inline constexpr std::string_view kStripAccents = "tokenizer.ggml.normalizer.strip_accents";
inline constexpr std::string_view kNfc = "tokenizer.ggml.normalizer.nfc";

inline constexpr std::string_view kSteps = "tokenizer.khipu.steps";
inline constexpr std::string_view kWholeWords = "tokenizer.khipu.ignore_merges";
inline constexpr std::string_view kSentencePieceMerges = "tokenizer.khipu.merges";
inline constexpr std::string_view kEndTokens = "tokenizer.khipu.eos_token_ids";
inline constexpr std::string_view kExactTokens = "tokenizer.khipu.exact_token_attributes";
inline constexpr std::string_view kStripLeft = "tokenizer.khipu.lstrip_token_ids";
inline constexpr std::string_view kStripRight = "tokenizer.khipu.rstrip_token_ids";
inline constexpr std::string_view kSingleWord = "tokenizer.khipu.single_word_token_ids";

// `role` is "bos", "eos", "unknown" and so on.
inline std::string token_id(std::string_view role) { return fmt::format("tokenizer.ggml.{}_token_id", role); }

// Runs `body`, and puts the file and the key before the message of any Error.
template <class Body>
auto blaming(const Metadata& metadata, std::string_view key, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail("{}: {}: {}", metadata.source(), key, error.what());
  }
}

}  // namespace khipu::tokenizer_keys
