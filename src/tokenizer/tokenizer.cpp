#include "tokenizer/tokenizer.h"

#include <algorithm>

#include "base/bytes.h"
#include "tokenizer/added_tokens.h"
#include "tokenizer/end_tokens.h"
#include "tokenizer/keys.h"
#include "tokenizer/splitter.h"
#include "tokenizer/unicode.h"
#include "tokenizer/word_encoder.h"

namespace khipu {
namespace {

namespace keys = tokenizer_keys;

Splitter make_splitter(const Metadata& metadata, const Scheme& scheme) {
  Charsmap charsmap;
  if (const MetadataValue* stored = metadata.value(keys::kCharsmap)) {
    charsmap = keys::blaming(metadata, keys::kCharsmap, [&] {
      if (value_type_bytes(stored->type()) != 1) fail("expected an array of bytes, found {}", stored->type_text());
      const std::span<const std::byte> bytes = stored->encoded_items();
      return Charsmap({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
    });
  }
  return keys::blaming(metadata, keys::kSteps, [&] { return Splitter(scheme.steps, std::move(charsmap)); });
}

std::unique_ptr<WordEncoder> make_encoder(const Metadata& metadata, const Scheme& scheme,
                                          const Vocabulary& vocabulary) {
  if (scheme.algorithm == Algorithm::kWordPiece) return make_wordpiece(vocabulary);
  if (scheme.algorithm == Algorithm::kUnigram) return make_unigram(metadata, vocabulary);
  return make_bpe(metadata, scheme, vocabulary);
}

// WordPiece files may name their first and last tokens as CLS and SEP.
Token edge_token(const Metadata& metadata, const Scheme& scheme, const Vocabulary& vocabulary, bool first) {
  const Token token = first ? vocabulary.with_role(metadata, "bos", scheme.default_bos)
                            : vocabulary.with_role(metadata, "eos", scheme.default_eos);
  if (scheme.algorithm != Algorithm::kWordPiece) return token;
  return vocabulary.with_role(metadata, first ? "cls" : "seperator", token);
}

std::optional<Token> if_any(Token token) { return token == kNoToken ? std::nullopt : std::optional(token); }

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(const Metadata& metadata)
      : scheme(read_scheme(metadata)),
        vocabulary(metadata, scheme),
        bos(edge_token(metadata, scheme, vocabulary, /*first=*/true)),
        eos(edge_token(metadata, scheme, vocabulary, /*first=*/false)),
        end_tokens(settle_end_tokens(metadata, eos, vocabulary)),
        added_tokens(metadata, vocabulary),
        splitter(make_splitter(metadata, scheme)),
        encoder(make_encoder(metadata, scheme, vocabulary)) {}

  Scheme scheme;
  Vocabulary vocabulary;
  Token bos;
  Token eos;
  std::vector<Token> end_tokens;
  AddedTokens added_tokens;
  Splitter splitter;
  std::unique_ptr<WordEncoder> encoder;
};

Tokenizer::Tokenizer(const Metadata& metadata) : parts_(std::make_unique<Parts>(metadata)) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  if (text.size() > kMaxTextBytes) {
    fail("cannot tokenize {} of text at once: the limit is {}", format_bytes(text.size()), format_bytes(kMaxTextBytes));
  }
  std::vector<Token> tokens;
  if (options.add_special && adds_bos()) tokens.push_back(parts_->bos);
  Splitter::Pass pass(parts_->splitter, text.size(), parts_->encoder->writing_to(tokens));
  size_t done = 0;
  for (const AddedTokens::Match& match : parts_->added_tokens.find_all(text, options)) {
    pass.split(text.substr(done, match.range.begin - done), done == 0);
    tokens.push_back(match.token);
    done = match.range.end;
  }
  pass.split(text.substr(done), done == 0);
  if (options.add_special && adds_eos()) tokens.push_back(parts_->eos);
  return tokens;
}

std::string_view Tokenizer::piece(Token token, bool special) const {
  const TokenType kind = type(token);
  if (!special && (kind == TokenType::kControl || kind == TokenType::kUnknown)) return "";
  return parts_->vocabulary.piece(token);
}

std::string Tokenizer::detokenize(std::span<const Token> tokens, bool special) const {
  std::string text;
  for (const Token token : tokens) text += piece(token, special);
  if (parts_->scheme.adds_space && text.starts_with(' ')) text.erase(0, 1);
  return text;
}

int Tokenizer::size() const { return parts_->vocabulary.size(); }

TokenType Tokenizer::type(Token token) const {
  if (token < 0 || token >= size())
    fail("token {} is outside the vocabulary, whose ids are 0 to {}", token, size() - 1);
  return parts_->vocabulary.type(token);
}

std::optional<Token> Tokenizer::find(std::string_view text) const {
  const Vocabulary& vocabulary = parts_->vocabulary;
  const auto spelled = [&](std::string_view spelling) {
    const Token token = vocabulary.find(spelling);
    return token != kNoToken && vocabulary.piece(token) == text ? token : kNoToken;
  };
  std::string spelling;
  if (parts_->scheme.alphabet == Alphabet::kByteLevel) {
    append_byte_level(text, spelling);
  } else {
    for (const char& byte : text) spelling += byte == ' ' ? kSpaceMark : std::string_view(&byte, 1);
  }
  const Token added = spelled(text);
  return if_any(added != kNoToken ? added : spelled(spelling));
}

std::optional<Token> Tokenizer::bos() const { return if_any(parts_->bos); }
std::optional<Token> Tokenizer::eos() const { return if_any(parts_->eos); }
bool Tokenizer::adds_bos() const { return parts_->scheme.adds_bos && parts_->bos != kNoToken; }
bool Tokenizer::adds_eos() const { return parts_->scheme.adds_eos && parts_->eos != kNoToken; }

std::span<const Token> Tokenizer::end_of_generation() const { return parts_->end_tokens; }

bool Tokenizer::ends_generation(Token token) const {
  return std::binary_search(parts_->end_tokens.begin(), parts_->end_tokens.end(), token);
}

}  // namespace khipu
