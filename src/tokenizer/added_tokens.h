// Finds the tokens that are cut out of a text before anything else: control, unknown and user-defined ones.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "tokenizer/vocabulary.h"

namespace khipu {

class AddedTokens {
 public:
  struct Match {
    Token token = kNoToken;
    TextRange range;  // with the white space that the token absorbs
  };

  AddedTokens(const Metadata& metadata, const Vocabulary& vocabulary);

  // In order. Of those that start at one place the longest wins.
  std::vector<Match> find_all(std::string_view text, const EncodeOptions& options) const;

 private:
  struct Entry {
    std::string_view spelling;
    Token token = kNoToken;
    bool control = false;
    bool guarded = false;  // never read from users' text
    bool strips_left = false;
    bool strips_right = false;
    bool single_word = false;
  };

  void infer_stripping(const Metadata& metadata);
  // `guarded_room` is how many bytes lie between `at` and the next of users' text.
  const Entry* longest_at(std::string_view text, size_t at, size_t guarded_room, bool parse_special) const;

  std::vector<Entry> entries_;  // sorted by spelling, which makes them a trie
  std::array<bool, 256> first_bytes_{};
};

}  // namespace khipu
