#include "engine/text_pairs.h"

#include "base/error.h"
#include "formats/metadata.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

constexpr std::string_view kPromptKey = "tokenizer.chat_template.rerank";
constexpr std::string_view kQuery = "{query}";
constexpr std::string_view kDocument = "{document}";

size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

}  // namespace

PairFormat::PairFormat(const Metadata& metadata, const Tokenizer& tokenizer)
    : tokenizer_(tokenizer), prompt_(metadata.get_or<std::string>(kPromptKey, "")) {
  if (!prompt_.empty() && (occurrences(prompt_, kQuery) != 1 || occurrences(prompt_, kDocument) != 1)) {
    fail("{}: {} should hold {} and {} once each", metadata.source(), kPromptKey, kQuery, kDocument);
  }
  // WordPiece's end token is its separator. Files from before the key exists have XLM-RoBERTa's Unigram vocabulary.
  const auto kind = metadata.get<std::string_view>("tokenizer.ggml.model");
  if (kind == "bert" || !metadata.get_or<bool>("tokenizer.ggml.add_sep_token", kind == "t5")) return;
  separator_ = metadata.find<Token>("tokenizer.ggml.seperator_token_id");
  if (!separator_) separator_ = tokenizer.eos();
}

EmbeddingInput PairFormat::operator()(std::string_view query, std::string_view document) const {
  return prompt_.empty() ? separated(query, document) : prompted(query, document);
}

EmbeddingInput PairFormat::prompted(std::string_view query, std::string_view document) const {
  std::string text;
  std::vector<TextRange> user_text;
  for (std::string_view rest = prompt_; !rest.empty();) {
    const bool is_query = rest.starts_with(kQuery);
    if (is_query || rest.starts_with(kDocument)) {
      const size_t begin = text.size();
      text += is_query ? query : document;
      user_text.push_back({begin, text.size()});
      rest.remove_prefix(is_query ? kQuery.size() : kDocument.size());
    } else {
      text += rest.front();
      rest.remove_prefix(1);
    }
  }
  return {tokenizer_.encode(text, {.parse_special = true, .user_text = user_text})};
}

// BERT reads [CLS] query [SEP] document [SEP], with the document as a second segment. RoBERTa doubles the token in the
// middle, and has one segment.
EmbeddingInput PairFormat::separated(std::string_view query, std::string_view document) const {
  EmbeddingInput input{tokenizer_.encode(query, {.add_special = true})};
  if (separator_) {
    input.tokens.push_back(*separator_);
  } else {
    input.second_segment = input.tokens.size();
  }
  const std::vector<Token> second = tokenizer_.encode(document, {.add_special = true});
  input.tokens.insert(input.tokens.end(), second.begin() + (tokenizer_.adds_bos() ? 1 : 0), second.end());
  return input;
}

}  // namespace khipu
