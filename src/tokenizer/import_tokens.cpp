// The vocabulary of tokenizer.json, with the tokens added to it.
#include <algorithm>
#include <charconv>
#include <map>

#include "base/log.h"
#include "formats/printable.h"
#include "tokenizer/import_parts.h"
#include "tokenizer/keys.h"
#include "tokenizer/unicode.h"
#include "tokenizer/vocabulary.h"

namespace khipu {
namespace {

namespace keys = tokenizer_keys;

void read_model_tokens(const JsonItem& model, ImportedTokens& tokens) {
  const bool has_bytes = model["byte_fallback"].flag_or(false);
  const auto add = [&](std::string_view spelling, int64_t id, const JsonItem& item) {
    if (id < 0 || id >= std::ssize(tokens.types)) {
      fail("{} is token {}, but the model's embedding has {} rows; is this the tokenizer of another model?",
           item.place(), id, tokens.types.size());
    }
    tokens.spellings[id] = spelling;
    tokens.types[id] = has_bytes && spelled_byte(spelling) >= 0 ? TokenType::kByte : TokenType::kNormal;
    tokens.ids.emplace(spelling, id);
  };
  const JsonItem vocabulary = model["vocab"];
  if (!vocabulary.is_list()) {
    vocabulary.for_each_member([&](std::string_view spelling, const JsonItem& id) { add(spelling, id.integer(), id); });
  } else {
    for (const JsonItem& entry : vocabulary.list()) {
      const std::vector<JsonItem> pair = entry.list();
      if (pair.size() != 2) fail("{}: expected a token and its score; the file is damaged", entry.place());
      add(pair[0].text(), std::ssize(tokens.scores), entry);
      tokens.scores.push_back(std::clamp(pair[1].number(), -1e30, 1e30));
    }
  }
  if (tokens.ids.empty()) fail("{} has no tokens; the file is damaged", vocabulary.place());
}

// The settings repeat tokenizer.json's list, and win where they differ.
std::map<int64_t, JsonItem> list_added_tokens(const TokenizerFiles& files) {
  std::map<int64_t, JsonItem> added;
  for (const JsonItem& item : files.tokenizer["added_tokens"].list())
    added.insert_or_assign(item["id"].integer(), item);
  files.settings["added_tokens_decoder"].for_each_member([&](std::string_view key, const JsonItem& item) {
    int64_t id = 0;
    const auto result = std::from_chars(key.data(), key.data() + key.size(), id);
    if (result.ec != std::errc()) fail("{}: expected a token id as the key; the file is damaged", item.place());
    added.insert_or_assign(id, item);
  });
  return added;
}

}  // namespace

int64_t count_tokens(const TokenizerFiles& files) {
  int64_t entries = 0;
  int64_t highest = 0;
  const auto note = [&](int64_t id) {
    ++entries;
    highest = std::max(highest, id);
  };
  const JsonItem vocabulary = files.tokenizer["model"]["vocab"];
  if (vocabulary.is_list()) {
    entries = std::ssize(vocabulary.list());
    highest = entries - 1;
  } else {
    vocabulary.for_each_member([&](std::string_view, const JsonItem& id) { note(id.integer()); });
  }
  for (const auto& added : list_added_tokens(files)) note(added.first);
  // Ids may leave gaps, but one id must not decide how much is allocated.
  if (highest > 2 * entries + 4096) {
    fail("{} has {} tokens, yet one has the id {}; the file is damaged", files.tokenizer.place(), entries, highest);
  }
  return highest + 1;
}

ImportedTokens import_tokens(const TokenizerFiles& files, int64_t vocabulary_size, Metadata& metadata) {
  ImportedTokens tokens;
  tokens.spellings.resize(vocabulary_size);
  tokens.types.resize(vocabulary_size, TokenType::kUnused);
  read_model_tokens(files.tokenizer["model"], tokens);

  std::map<std::string_view, std::vector<Token>> flagged;
  for (const auto& [id, item] : list_added_tokens(files)) {
    const std::string_view spelling = item["content"].text();
    if (id < 0 || id >= vocabulary_size) {
      log_debug("the added token '{}' has no row in the embedding, and is left out", printable(spelling));
      continue;
    }
    // Gemma lists its runs of U+2581 again. Text has spaces there, which reach these tokens by merges.
    if (tokens.spellings[id] == spelling && spelling.starts_with(kSpaceMark) && !item["special"].flag_or(false))
      continue;
    const bool control = item["special"].flag_or(false) || looks_like_control(spelling);
    tokens.spellings[id] = spelling;
    tokens.types[id] = control ? TokenType::kControl : TokenType::kUserDefined;
    tokens.ids[spelling] = id;
    if (item["lstrip"].flag_or(false)) flagged[keys::kStripLeft].push_back(id);
    if (item["rstrip"].flag_or(false)) flagged[keys::kStripRight].push_back(id);
    if (item["single_word"].flag_or(false)) flagged[keys::kSingleWord].push_back(id);
  }
  metadata.set(keys::kExactTokens, true);
  for (const auto& [key, ids] : flagged) metadata.set(key, ids);
  return tokens;
}

}  // namespace khipu
