#include "tokenizer/vocabulary.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "base/bytes.h"
#include "tokenizer/keys.h"
#include "tokenizer/unicode.h"

namespace khipu {
namespace {

namespace keys = tokenizer_keys;

constexpr uint32_t kTokenMask = 2 * kMaxTokens - 1;
uint32_t hash_tag(size_t hash) { return (hash >> 32) & ~kTokenMask; }
size_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

void check_one_for_each(const Metadata& metadata, std::string_view key, size_t found, size_t tokens) {
  if (found >= tokens) return;
  fail("{}: {} has {} entries for {} tokens; the file is damaged, so download or convert it again", metadata.source(),
       key, found, tokens);
}

void append_unmarked(std::string_view spelling, std::string& piece) {
  for (size_t mark = 0; (mark = spelling.find(kSpaceMark)) != std::string_view::npos;) {
    piece.append(spelling, 0, mark).push_back(' ');
    spelling.remove_prefix(mark + kSpaceMark.size());
  }
  piece += spelling;
}

}  // namespace

bool looks_like_control(std::string_view spelling) {
  return (spelling.starts_with("<|") && spelling.ends_with("|>")) ||
         (spelling.starts_with("<｜") && spelling.ends_with("｜>")) || spelling == "<start_of_turn>" ||
         spelling == "<end_of_turn>" || spelling == "<|turn>" || spelling == "[INST]" || spelling == "[/INST]";
}

int spelled_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return -1;
  uint8_t byte = 0;
  return std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5] ? byte : -1;
}

Vocabulary::Vocabulary(const Metadata& metadata, const Scheme& scheme) {
  const MetadataValue* stored = metadata.value(keys::kTokens);
  if (stored != nullptr &&
      (stored->size() == 0 || stored->size() > kMaxTokens || stored->encoded_items().size() > kGiB)) {
    fail("{}: {} has {} tokens in {}; expected 1 to {}, in at most 1 GiB", metadata.source(), keys::kTokens,
         stored->size(), format_bytes(stored->encoded_items().size()), kMaxTokens);
  }
  const auto spellings = metadata.get_array<std::string_view>(keys::kTokens);
  read_types(metadata, spellings.size());
  byte_tokens_.fill(kNoToken);
  slots_.resize(std::bit_ceil(2 * spellings.size()));
  for (Token token = 0; token < size(); ++token) {
    const std::string_view text = spellings[token];
    if (text.size() > kMaxTokenBytes) {
      fail("{}: {}: token {} has {} bytes, over the limit of {}", metadata.source(), keys::kTokens, token, text.size(),
           kMaxTokenBytes);
    }
    longest_spelling_ = std::max(longest_spelling_, text.size());
    spellings_.bytes += text;
    spellings_.end_string();
    add_piece(token, scheme.alphabet);
    const size_t hash = hash_of(text);
    uint32_t& slot = slots_[slot_of(text, hash)];
    // Of two tokens with one spelling, text becomes the first that it may.
    if (slot == 0 || (is_plain(token) && !is_plain((slot & kTokenMask) - 1))) slot = hash_tag(hash) | (token + 1);
  }
  unknown_ = with_role(metadata, "unknown", scheme.default_unknown);
}

void Vocabulary::read_types(const Metadata& metadata, size_t count) {
  types_.assign(count, TokenType::kNormal);
  if (!metadata.has(keys::kTypes)) return;
  const auto types = metadata.get_array<int32_t>(keys::kTypes);
  check_one_for_each(metadata, keys::kTypes, types.size(), count);
  for (size_t token = 0; token < count; ++token) {
    if (types[token] < 0 || types[token] > static_cast<int>(TokenType::kByte)) {
      fail("{}: {}: token {} has the type {}, expected 1 to 6; the file is damaged, so download or convert it again",
           metadata.source(), keys::kTypes, token, types[token]);
    }
    if (types[token] != 0) types_[token] = static_cast<TokenType>(types[token]);  // 0 is "undefined"
  }
}

void Vocabulary::add_piece(Token token, Alphabet alphabet) {
  using enum TokenType;
  const std::string_view text = spelling(token);
  TokenType& type = types_[token];
  const int byte = spelled_byte(text);
  // Some converters leave the byte tokens of a SentencePiece vocabulary as normal ones.
  if (byte >= 0 && (type == kByte || (type == kNormal && alphabet == Alphabet::kSpaceMarks))) {
    type = kByte;
    byte_tokens_[byte] = token;
    pieces_.bytes.push_back(byte);
  } else if (type == kNormal && alphabet == Alphabet::kByteLevel) {
    append_from_byte_level(text, pieces_.bytes);
  } else if ((type == kNormal || type == kUserDefined) && alphabet == Alphabet::kSpaceMarks) {
    append_unmarked(text, pieces_.bytes);
  } else if (type != kUnused) {
    pieces_.bytes += text;
  }
  pieces_.end_string();
}

size_t Vocabulary::slot_of(std::string_view text, size_t hash) const {
  for (size_t at = hash;; ++at) {
    at &= slots_.size() - 1;
    const uint32_t slot = slots_[at];
    if (slot == 0 || ((slot & ~kTokenMask) == hash_tag(hash) && spelling((slot & kTokenMask) - 1) == text)) return at;
  }
}

Token Vocabulary::find(std::string_view spelling) const {
  if (spelling.empty() || spelling.size() > longest_spelling_) return kNoToken;
  return static_cast<Token>(slots_[slot_of(spelling, hash_of(spelling))] & kTokenMask) - 1;
}

void Vocabulary::find_each(std::span<const std::string_view> spellings, std::vector<Token>& tokens) const {
  // Each pass fetches what the next reads: the slot, where its token is spelled, and the spelling.
  tokens.clear();
  for (const std::string_view text : spellings) {
    tokens.push_back(hash_of(text) & (slots_.size() - 1));
    __builtin_prefetch(&slots_[tokens.back()]);
  }
  for (Token& token : tokens) {
    token = std::max<Token>(slots_[token] & kTokenMask, 1) - 1;
    __builtin_prefetch(&spellings_.ends[token]);
  }
  for (const Token token : tokens) __builtin_prefetch(spelling(token).data());
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = find(spellings[i]);
}

Token Vocabulary::checked(const Metadata& metadata, std::string_view key, int64_t id) const {
  if (id >= 0 && id < size()) return id;
  fail("{}: {} names token {}, but the vocabulary has {}; convert the model again, or correct it with --override-kv",
       metadata.source(), key, id, size());
}

Token Vocabulary::with_role(const Metadata& metadata, std::string_view role, Token fallback) const {
  const std::string key = keys::token_id(role);
  const auto id = metadata.find<int64_t>(key);
  if (!id) return fallback < size() ? fallback : kNoToken;
  if (*id == -1 || *id == UINT32_MAX) return kNoToken;  // SentencePiece's way to say none
  return checked(metadata, key, *id);
}

std::vector<Token> Vocabulary::token_list(const Metadata& metadata, std::string_view key) const {
  std::vector<Token> tokens = metadata.get_array_or_empty<Token>(key);
  for (const Token token : tokens) checked(metadata, key, token);
  return tokens;
}

std::vector<float> Vocabulary::scores(const Metadata& metadata) const {
  if (!metadata.has(keys::kScores)) return std::vector<float>(size());
  std::vector<float> scores = metadata.get_array<float>(keys::kScores);
  check_one_for_each(metadata, keys::kScores, scores.size(), size());
  if (std::any_of(scores.begin(), scores.end(), [](float score) { return std::isnan(score); })) {
    fail("{}: {} holds a NaN; the file is damaged, so download or convert it again", metadata.source(), keys::kScores);
  }
  return scores;
}

bool Vocabulary::append_bytes(std::string_view text, std::vector<Token>& tokens) const {
  const size_t before = tokens.size();
  while (!text.empty()) {
    const Character next = first_character(text);
    if (is_escaped_byte(next.code)) {
      tokens.push_back(byte_tokens_[next.code - kEscapedByteBase]);
    } else {
      for (const uint8_t byte : text.substr(0, next.size)) tokens.push_back(byte_tokens_[byte]);
    }
    text.remove_prefix(next.size);
  }
  if (std::find(tokens.begin() + before, tokens.end(), kNoToken) == tokens.end()) return true;
  tokens.resize(before);
  return false;
}

}  // namespace khipu
