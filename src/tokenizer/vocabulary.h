// The tokens: their spellings in the file, their types, and the bytes that they stand for.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/scheme.h"
#include "tokenizer/tokenizer.h"

namespace khipu {

inline constexpr Token kNoToken = -1;
inline constexpr size_t kMaxTokens = size_t{1} << 22;
inline constexpr size_t kMaxTokenBytes = 16 * 1024;

// Whether an added token has the form of a chat marker, such as <|user|>. Publishers often fail to mark these special.
bool looks_like_control(std::string_view spelling);

// The value of a spelling like <0x0A>, or -1.
int spelled_byte(std::string_view spelling);

class Vocabulary {
 public:
  Vocabulary(const Metadata& metadata, const Scheme& scheme);

  int size() const { return static_cast<int>(types_.size()); }
  TokenType type(Token token) const { return types_[token]; }
  std::string_view spelling(Token token) const { return spellings_[token]; }
  std::string_view piece(Token token) const { return pieces_[token]; }
  size_t longest_spelling() const { return longest_spelling_; }

  // Each of these gives kNoToken when there is none.
  Token find(std::string_view spelling) const;
  // find() for each, but faster: their cache misses overlap. A few dozen at a time is best.
  void find_each(std::span<const std::string_view> spellings, std::vector<Token>& tokens) const;
  // Only a token that ordinary text may become, so that no merge can forge a control token.
  Token find_plain(std::string_view spelling) const {
    const Token token = find(spelling);
    return token != kNoToken && is_plain(token) ? token : kNoToken;
  }
  Token unknown() const { return unknown_; }
  // `tokenizer.ggml.ROLE_token_id`, else `fallback` if the vocabulary has such a token.
  Token with_role(const Metadata& metadata, std::string_view role, Token fallback = kNoToken) const;

  bool is_plain(Token token) const {
    return type(token) == TokenType::kNormal ||
           (type(token) == TokenType::kUserDefined && !looks_like_control(spelling(token)));
  }
  // An array of ids, empty if the key is missing.
  std::vector<Token> token_list(const Metadata& metadata, std::string_view key) const;
  // One for each token; zeros if the file has none.
  std::vector<float> scores(const Metadata& metadata) const;

  // Appends the <0xXX> tokens that spell `text`. Returns false, having appended none, if one is missing.
  bool append_bytes(std::string_view text, std::vector<Token>& tokens) const;

  void make_control(Token token) { types_[token] = TokenType::kControl; }

 private:
  // Many strings in one block.
  struct Strings {
    std::string bytes;
    std::vector<uint32_t> ends = {0};

    void end_string() { ends.push_back(bytes.size()); }
    std::string_view operator[](size_t index) const { return {&bytes[ends[index]], ends[index + 1] - ends[index]}; }
  };

  void read_types(const Metadata& metadata, size_t count);
  void add_piece(Token token, Alphabet alphabet);
  size_t slot_of(std::string_view text, size_t hash) const;
  Token checked(const Metadata& metadata, std::string_view key, int64_t id) const;

  Strings spellings_;
  Strings pieces_;
  std::vector<TokenType> types_;
  // Open addressing. A slot holds a token plus one in its low bits and part of the hash above; zero is empty.
  std::vector<uint32_t> slots_;
  std::array<Token, 256> byte_tokens_;
  Token unknown_ = kNoToken;
  size_t longest_spelling_ = 0;
};

}  // namespace khipu
