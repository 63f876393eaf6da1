// The parts of import_tokenizer().
#pragma once

#include <filesystem>
#include <unordered_map>
#include <vector>

#include "formats/metadata.h"
#include "tokenizer/json_item.h"
#include "tokenizer/steps.h"
#include "tokenizer/tokenizer.h"

namespace khipu {

// A checkpoint's files. All but the first may be null.
struct TokenizerFiles {
  JsonItem tokenizer;
  JsonItem settings;        // tokenizer_config.json
  JsonItem special_tokens;  // special_tokens_map.json
  JsonItem config;
  JsonItem generation;  // generation_config.json
};

// The tokens by id, spelled as in the checkpoint. The views point into its files.
struct ImportedTokens {
  std::vector<std::string_view> spellings;
  std::vector<TokenType> types;
  std::vector<float> scores;  // of a Unigram model's own tokens
  std::unordered_map<std::string_view, Token> ids;
};

struct ImportedSteps {
  Steps steps;
  std::vector<uint8_t> charsmap;
};

// The highest id, plus one.
int64_t count_tokens(const TokenizerFiles& files);

// Also sets the keys that say which added tokens absorb white space.
ImportedTokens import_tokens(const TokenizerFiles& files, int64_t vocabulary_size, Metadata& metadata);

// From tokenizer.json's normalizer and pre-tokenizer.
ImportedSteps import_steps(const JsonItem& tokenizer);

// Sets the ids of BOS, EOS and the like, and whether they are added. Tokens that the settings name become control
// tokens.
void import_roles(const TokenizerFiles& files, ImportedTokens& tokens, Metadata& metadata);

void import_chat_templates(const std::filesystem::path& checkpoint, const JsonItem& settings, Metadata& metadata);

}  // namespace khipu
