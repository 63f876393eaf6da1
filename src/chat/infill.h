// Prompts that ask a code model for the text between a prefix and a suffix.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/token.h"

namespace khipu {

class Metadata;
class Tokenizer;

struct InfillRequest {
  struct File {
    std::string name;
    std::string text;
  };
  std::vector<Token> prefix, suffix;
  std::vector<Token> line;  // the part of the prefix that is never cut
  std::vector<File> files;
  int near_tokens = 0;  // the most for the prefix and the suffix, which get three quarters and one
  int file_tokens = 0;  // the most for the files; their start is cut
  bool suffix_first = false;
};

// The tokenizer must outlive it.
class InfillFormat {
 public:
  InfillFormat(const Metadata& metadata, const Tokenizer& tokenizer);

  bool is_supported() const { return prefix_ && suffix_ && middle_; }
  std::vector<Token> operator()(const InfillRequest& request) const;

 private:
  std::vector<Token> file_tokens(const InfillRequest& request) const;

  const Tokenizer& tokenizer_;
  std::optional<Token> prefix_, suffix_, middle_, repository_, separator_;
};

}  // namespace khipu
