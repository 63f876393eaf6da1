#include "server/prompt_fields.h"

#include <algorithm>

namespace khipu::server {

using jinja::Kind;
using jinja::Value;

void refuse_media(std::string_view path) {
  fail("`{}` is an image or other media, and this server reads only text: send the request without it", path);
}

void refuse_if_media(const Fields& part) {
  const std::string type = part.text("type");
  for (const std::string_view medium : {"image", "audio", "video", "file", "document"}) {
    if (type.find(medium) != std::string::npos) refuse_media(part.path_to(type));
  }
}

Token read_token(const Value& value, std::string_view path, const Tokenizer& tokenizer) {
  if (!value.is(Kind::kInteger) || value.as_integer() < 0 || value.as_integer() >= tokenizer.size()) {
    fail("`{}` has {} where a token id from 0 to {} belongs", path, describe_json(value), tokenizer.size() - 1);
  }
  return static_cast<Token>(value.as_integer());
}

std::vector<Token> read_tokens(const Value& value, std::string_view path, const Tokenizer& tokenizer,
                               EncodeOptions options) {
  if (value.is(Kind::kString)) return tokenizer.encode(value.bytes(), options);
  if (value.field("multimodal_data").truthy()) refuse_media(fmt::format("{}.multimodal_data", path));
  if (const Value text = value.field("prompt_string"); text.is(Kind::kString))
    return tokenizer.encode(text.bytes(), options);
  if (!value.is(Kind::kList)) {
    fail("`{}` must be a string, or an array of strings and token ids, not {}", path, describe_json(value));
  }
  std::vector<Token> tokens;
  for (const Value& item : value.items()) {
    if (item.is(Kind::kString)) {
      std::ranges::copy(tokenizer.encode(item.bytes(), options), std::back_inserter(tokens));
    } else {
      tokens.push_back(read_token(item, path, tokenizer));
    }
    options.add_special = false;
  }
  return tokens;
}

std::vector<std::vector<Token>> read_prompts(const Fields& fields, std::string_view name, const Tokenizer& tokenizer) {
  fields.require(name);
  const Value value = fields.any(name);
  const bool is_list = value.is(Kind::kList) && std::ranges::none_of(value.items(), &Value::is_number);
  std::vector<std::vector<Token>> prompts;
  for (const Value& prompt : is_list ? value.items() : jinja::List{value}) {
    prompts.push_back(read_tokens(prompt, name, tokenizer, {.add_special = true, .parse_special = true}));
  }
  if (prompts.empty()) fail("`{}` is empty", name);
  return prompts;
}

}  // namespace khipu::server
