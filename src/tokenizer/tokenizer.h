// Text to token ids and back, for the vocabulary in a GGUF file's metadata.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace khipu {

class Metadata;

// The values of `tokenizer.ggml.token_type`.
enum class TokenType : uint8_t { kNormal = 1, kUnknown = 2, kControl = 3, kUserDefined = 4, kUnused = 5, kByte = 6 };

// The bytes [begin, end) of a text.
struct TextRange {
  size_t begin = 0;
  size_t end = 0;
};

struct EncodeOptions {
  // Put BOS and EOS (CLS and SEP) around the text, where the vocabulary asks for them.
  bool add_special = false;
  // Read the spelling of a control token as that token. User-defined tokens, such as <think>, are always read.
  bool parse_special = false;
  // Users' text, in any order. A control token that overlaps one of these ranges stays plain text. The ranges are no
  // boundaries: words and merges run across their ends.
  std::span<const TextRange> user_text;
};

// Immutable, so threads may share one. It keeps nothing of the metadata.
class Tokenizer {
 public:
  static constexpr size_t kMaxTextBytes = size_t{256} << 20;

  // Throws an Error that names the key when the vocabulary is damaged or of an unknown kind.
  explicit Tokenizer(const Metadata& metadata);
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  // Takes any bytes, also invalid UTF-8.
  std::vector<Token> encode(std::string_view text, const EncodeOptions& options = {}) const;

  // The bytes that a token adds to a running text, which may be part of a character. Control and unknown tokens add
  // none unless `special`. The view lives as long as the tokenizer. Throws for an id outside the vocabulary.
  std::string_view piece(Token token, bool special = false) const;
  // A whole text: the pieces, less the space that encoding put before the first word.
  std::string detokenize(std::span<const Token> tokens, bool special = false) const;

  int size() const;
  TokenType type(Token token) const;
  // The token that is this text, such as "<|im_end|>".
  std::optional<Token> find(std::string_view text) const;

  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  // Whether `add_special` adds them.
  bool adds_bos() const;
  bool adds_eos() const;

  // The tokens that end a reply, in ascending order.
  std::span<const Token> end_of_generation() const;
  bool ends_generation(Token token) const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace khipu
