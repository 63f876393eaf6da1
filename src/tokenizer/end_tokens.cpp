#include "tokenizer/end_tokens.h"

#include <algorithm>

#include "tokenizer/keys.h"

namespace khipu {
namespace {

using Spellings = std::initializer_list<std::string_view>;

}  // namespace

std::vector<Token> settle_end_tokens(const Metadata& metadata, Token eos, Vocabulary& vocabulary) {
  std::vector<Token> tokens = vocabulary.token_list(metadata, tokenizer_keys::kEndTokens);
  const auto has = [&](std::string_view spelling) { return vocabulary.find(spelling) != kNoToken; };
  const bool html_tags = has("<|tool_response>");  // to Gemma 4, </s> is one
  const bool exact = metadata.get_or(tokenizer_keys::kExactTokens, false);
  const auto add_spelled = [&](Spellings spellings) {
    for (const std::string_view spelling : spellings) {
      const Token token = vocabulary.find(spelling);
      if (token == kNoToken) continue;
      tokens.push_back(token);
      if (spelling == "</s>" && html_tags) continue;
      // A normal token like Qwen's "</s>" is just text that merges were trained on.
      const bool marker = vocabulary.type(token) == TokenType::kUserDefined ||
                          (!exact && (looks_like_control(spelling) || token == eos));
      if (marker && vocabulary.type(token) != TokenType::kUnused) vocabulary.make_control(token);
    }
  };
  const auto add_role = [&](std::string_view role, Spellings otherwise = {}) {
    const Token token = vocabulary.with_role(metadata, role);
    token == kNoToken ? add_spelled(otherwise) : tokens.push_back(token);
  };
  tokens.push_back(eos);
  add_spelled(
      {"<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<|return|>", "<|call|>", "<|calls|>", "<|flush|>"});
  add_spelled({"<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>", "<end_of_turn>", "<end_of_utterance>"});
  add_spelled({"</s>", "<EOT>", "_<EOT>", "[EOT]", "[EOS]", "<eos>", "<turn|>", "<|tool_response>", "[e~["});
  add_role("eot");
  add_role("eom");
  add_role("fim_pad", {"<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"});
  add_role("fim_rep", {"<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"});
  add_role("fim_sep", {"<|file_sep|>"});

  // In the formats of gpt-oss and Solar, <|end|> closes one of a reply's several messages.
  if ((has("<|return|>") && has("<|call|>")) || (has("<|calls|>") && has("<|flush|>"))) {
    std::erase(tokens, vocabulary.find("<|end|>"));
  }
  if (html_tags) std::erase(tokens, vocabulary.find("</s>"));

  std::erase(tokens, kNoToken);
  std::sort(tokens.begin(), tokens.end());
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  return tokens;
}

}  // namespace khipu
