// Joins a query and a document as the model that scores them was trained to read them.
#pragma once

#include <string>
#include <string_view>

#include "engine/embedder.h"

namespace khipu {

class Metadata;
class Tokenizer;

// The tokenizer must outlive it. Neither text can spell a control token.
class PairFormat {
 public:
  PairFormat(const Metadata& metadata, const Tokenizer& tokenizer);

  EmbeddingInput operator()(std::string_view query, std::string_view document) const;

 private:
  EmbeddingInput prompted(std::string_view query, std::string_view document) const;
  EmbeddingInput separated(std::string_view query, std::string_view document) const;

  const Tokenizer& tokenizer_;
  std::string prompt_;              // with {query} and {document} in it; empty if the file has none
  std::optional<Token> separator_;  // after the query's own end token
};

}  // namespace khipu
