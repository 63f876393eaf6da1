// Joins a model's chat template to its vocabulary.
#pragma once

#include <vector>

#include "base/token.h"
#include "chat/chat_template.h"

namespace khipu {

class Metadata;
class Tokenizer;

// Jinja text as it is, or the template with that name.
std::string template_text(std::string_view text_or_name);

// `replacement` if it has a name, else the file's template, else ChatML; with the vocabulary's BOS and EOS.
TemplateSource select_template(const Metadata& metadata, const Tokenizer& tokenizer, TemplateSource replacement = {});

// Only the template's own text can spell a control token. BOS comes first, once, if the vocabulary asks for it.
std::vector<Token> encode_prompt(const jinja::Text& prompt, const Tokenizer& tokenizer);

// Tokens, and the places among them at which a later prompt is likely to part from them.
struct Prompt {
  std::vector<Token> tokens;
  // For each message, where the markers after it end and the next one's role starts.
  std::vector<int> message_ends;
  int opening = 0;       // tokens before the first message's text
  bool is_chat = false;  // otherwise the messages are guessed from the tokens that end turns
};

Prompt chat_prompt(const jinja::Text& text, size_t messages, const Tokenizer& tokenizer);
Prompt plain_prompt(std::vector<Token> tokens, const Tokenizer& tokenizer);

}  // namespace khipu
