// Tokens that are read on a guess, beside a reply's last. One is kept only if the reply then chooses it anyway, so no
// draft changes a reply.
#pragma once

#include <vector>

#include "base/token.h"

namespace khipu {

// The model's drafter, if it has one, is chosen when the model is opened.
struct DraftOptions {
  static constexpr int kMaxTokens = 32;  // in a step, of all replies together

  bool from_ngrams = true;  // what followed the text's last tokens earlier in it
  int least_match = 2;      // of those tokens
  int most_from_ngrams = kMaxTokens;
  int most_from_model = 16;
  int least_from_model = 0;  // however seldom they are right
};

struct Draft {
  std::vector<Token> tokens;
  int from_model = 0;  // in place of those: so many are to come from the model's drafter

  int size() const { return static_cast<int>(tokens.size()) + from_model; }
};

}  // namespace khipu
