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

}  // namespace khipu
