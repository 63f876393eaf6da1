// WordPiece: the longest token that fits, again and again. A word that cannot be finished is unknown as a whole.
// GGUF marks the tokens that start a word with U+2581, where the original marks the others with "##".
#include <algorithm>

#include "tokenizer/unicode.h"
#include "tokenizer/word_encoder.h"

namespace khipu {
namespace {

class WordPiece final : public WordEncoder {
 public:
  explicit WordPiece(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  Sink writing_to(std::vector<Token>& tokens) const override {
    return [this, &tokens, marked = std::string()](std::string_view word) mutable {
      const size_t before = tokens.size();
      const int64_t letters = word.size() - std::count_if(word.begin(), word.end(), is_continuation_byte);
      if (letters <= kMaxWordPieceLetters && spell(marked.assign(kSpaceMark).append(word), tokens)) return;
      tokens.resize(before);
      if (vocabulary_.unknown() != kNoToken) tokens.push_back(vocabulary_.unknown());
    };
  }

 private:
  bool spell(std::string_view rest, std::vector<Token>& tokens) const {
    // The mark alone is no start of a word.
    for (size_t shortest = kSpaceMark.size() + 1; !rest.empty(); shortest = 1) {
      Token token = kNoToken;
      size_t size = std::min(rest.size(), vocabulary_.longest_spelling());
      // A mark in the text itself must not lead to the tokens that start words.
      if (shortest == 1 && rest.starts_with(kSpaceMark)) size = kSpaceMark.size();
      while (size >= shortest && (token = vocabulary_.find_plain(rest.substr(0, size))) == kNoToken) --size;
      if (token == kNoToken) return false;
      tokens.push_back(token);
      rest.remove_prefix(size);
    }
    return true;
  }

  const Vocabulary& vocabulary_;
};

}  // namespace

std::unique_ptr<WordEncoder> make_wordpiece(const Vocabulary& vocabulary) {
  return std::make_unique<WordPiece>(vocabulary);
}

}  // namespace khipu
