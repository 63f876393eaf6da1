// Unigram: of all the ways to spell a word in tokens, the one whose scores have the highest sum.
#include <algorithm>
#include <bit>

#include "tokenizer/unicode.h"
#include "tokenizer/word_encoder.h"

namespace khipu {
namespace {

// How far an unknown character scores below the worst token.
constexpr double kUnknownPenalty = 10;

class Unigram final : public WordEncoder {
 public:
  Unigram(const Metadata& metadata, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        scores_(vocabulary.scores(metadata)),
        prefixes_(std::bit_ceil(size_t{32} * vocabulary.size())) {
    float lowest = 0;
    for (Token token = 0; token < vocabulary.size(); ++token) {
      if (!vocabulary.is_plain(token)) continue;
      if (vocabulary.type(token) == TokenType::kNormal) lowest = std::min(lowest, scores_[token]);
      uint64_t hash = 0;
      for (const char byte : vocabulary.spelling(token)) prefixes_[prefix_bit(hash = extend(hash, byte))] = true;
    }
    unknown_score_ = lowest - kUnknownPenalty;
  }

  Sink writing_to(std::vector<Token>& tokens) const override {
    return [this, &tokens, paths = std::vector<Path>()](std::string_view word) mutable {
      find_paths(word, paths);
      write_path(word, paths, tokens);
    };
  }

 private:
  // The best spelling of the word up to some byte, by its last token.
  struct Path {
    double score = 0;
    int32_t begin = -1;      // -1 until one is found
    Token token = kNoToken;  // kNoToken for an unknown character
  };

  static uint64_t extend(uint64_t hash, char byte) {
    return (hash + static_cast<uint8_t>(byte) + 1) * 0x9e3779b97f4a7c15;
  }
  size_t prefix_bit(uint64_t hash) const { return (hash >> 32) & (prefixes_.size() - 1); }

  void find_paths(std::string_view word, std::vector<Path>& paths) const {
    paths.assign(word.size() + 1, {});
    for (size_t begin = 0, letter_end = 0; begin < word.size(); begin = letter_end) {
      letter_end = begin + first_character(word.substr(begin)).size;
      const auto offer = [&](size_t end, Token token, double score) {
        score += paths[begin].score;
        if (paths[end].begin < 0 || score > paths[end].score) paths[end] = {score, static_cast<int32_t>(begin), token};
      };
      bool letter_known = false;
      uint64_t hash = 0;
      const size_t limit = std::min(word.size(), begin + vocabulary_.longest_spelling());
      for (size_t end = begin + 1; end <= limit && prefixes_[prefix_bit(hash = extend(hash, word[end - 1]))]; ++end) {
        if (end < word.size() && is_continuation_byte(word[end])) continue;
        const Token token = vocabulary_.find_plain(word.substr(begin, end - begin));
        if (token == kNoToken) continue;
        offer(end, token, scores_[token]);
        letter_known |= end == letter_end;
      }
      if (!letter_known) offer(letter_end, kNoToken, unknown_score_);
    }
  }

  void write_path(std::string_view word, const std::vector<Path>& paths, std::vector<Token>& tokens) const {
    const size_t first = tokens.size();
    for (size_t end = word.size(), begin = 0; end > 0; end = begin) {
      begin = paths[end].begin;
      if (paths[end].token != kNoToken) {
        tokens.push_back(paths[end].token);
        continue;
      }
      // A run of unknown characters is spelled in bytes, or else is one token.
      while (begin > 0 && paths[begin].token == kNoToken) begin = paths[begin].begin;
      const size_t before = tokens.size();
      if (vocabulary_.append_bytes(word.substr(begin, end - begin), tokens)) {
        std::reverse(tokens.begin() + before, tokens.end());
      } else if (vocabulary_.unknown() != kNoToken) {
        tokens.push_back(vocabulary_.unknown());
      }
    }
    std::reverse(tokens.begin() + first, tokens.end());
  }

  const Vocabulary& vocabulary_;
  std::vector<float> scores_;
  // A Bloom filter of the tokens' prefixes. It ends a search as a trie would, and is much quicker to build.
  std::vector<bool> prefixes_;
  double unknown_score_ = 0;
};

}  // namespace

std::unique_ptr<WordEncoder> make_unigram(const Metadata& metadata, const Vocabulary& vocabulary) {
  return std::make_unique<Unigram>(metadata, vocabulary);
}

}  // namespace khipu
