// The algorithms that turn one word into tokens.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "tokenizer/vocabulary.h"

namespace khipu {

class WordEncoder {
 public:
  // Takes words of valid UTF-8, none empty or over 2 GiB.
  using Sink = std::function<void(std::string_view word)>;

  virtual ~WordEncoder() = default;
  // A sink that appends to `tokens`. It owns its working memory, so each thread takes one.
  virtual Sink writing_to(std::vector<Token>& tokens) const = 0;
};

// WordPiece takes a longer word for unknown.
inline constexpr int kMaxWordPieceLetters = 100;

// Each keeps a reference to `vocabulary`.
std::unique_ptr<WordEncoder> make_bpe(const Metadata& metadata, const Scheme& scheme, const Vocabulary& vocabulary);
std::unique_ptr<WordEncoder> make_unigram(const Metadata& metadata, const Vocabulary& vocabulary);
std::unique_ptr<WordEncoder> make_wordpiece(const Vocabulary& vocabulary);

}  // namespace khipu
