// The fields that carry text or token ids.
#pragma once

#include "server/fields.h"
#include "tokenizer/tokenizer.h"

namespace khipu::server {

// Throws unless it is a token of the vocabulary. `path` names it in the error.
Token read_token(const jinja::Value& value, std::string_view path, const Tokenizer& tokenizer);

// A string, or an array of strings and token ids. Only a string that comes first gets the special tokens added.
std::vector<Token> read_tokens(const jinja::Value& value, std::string_view path, const Tokenizer& tokenizer,
                               EncodeOptions options);

// One of those, or an array of them: one that has a token id among its own items is a single prompt.
std::vector<std::vector<Token>> read_prompts(const Fields& fields, std::string_view name, const Tokenizer& tokenizer);

[[noreturn]] void refuse_media(std::string_view path);
// For a part of a message's content.
void refuse_if_media(const Fields& part);

}  // namespace khipu::server
