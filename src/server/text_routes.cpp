// Routes that need the vocabulary and the template, and not the model.
#include "server/chat_fields.h"
#include "server/prompt_fields.h"
#include "server/routes.h"
#include "tokenizer/unicode.h"

namespace khipu::server {
namespace {

std::unique_ptr<Answer> answer_with(std::string_view name, const JsonText& value) {
  return ready_answer(json_output(JsonText::object({{name, value}})));
}

// Its bytes, if it is only a part of a character.
JsonText describe_piece(std::string_view piece) {
  if (is_valid_utf8(piece)) return piece;
  JsonText bytes = JsonText::array();
  for (const char byte : piece) bytes.push(static_cast<unsigned char>(byte));
  return bytes;
}

}  // namespace

std::unique_ptr<Answer> tokenize(const Call& call) {
  const Fields& body = call.body;
  const Tokenizer& tokenizer = call.service.tokenizer;
  const EncodeOptions options{.add_special = body.flag("add_special"),
                              .parse_special = body.flag("parse_special", true)};
  const std::vector<Token> tokens =
      body.has("content") ? read_tokens(body.any("content"), "content", tokenizer, options) : std::vector<Token>();
  if (!body.flag("with_pieces")) return answer_with("tokens", JsonText::array_of(tokens));
  JsonText pieces = JsonText::array();
  for (const Token token : tokens) {
    pieces.push(JsonText::object({{"id", token}, {"piece", describe_piece(tokenizer.piece(token, /*special=*/true))}}));
  }
  return answer_with("tokens", pieces);
}

std::unique_ptr<Answer> detokenize(const Call& call) {
  const Tokenizer& tokenizer = call.service.tokenizer;
  std::string text;
  for (const jinja::Value& id : call.body.list("tokens")) {
    text += tokenizer.piece(read_token(id, "tokens", tokenizer), /*special=*/true);
  }
  return answer_with("content", text);
}

std::unique_ptr<Answer> apply_template(const Call& call) {
  const Service& service = call.service;
  std::string prompt = service.chat_template.render(read_chat(call.body, service)).bytes();
  // Whoever sends it on as a prompt gets a BOS added.
  const std::string& bos = service.chat_template.source().bos_token;
  if (service.tokenizer.adds_bos() && prompt.starts_with(bos)) prompt.erase(0, bos.size());
  return answer_with("prompt", prompt);
}

std::unique_ptr<Answer> count_chat_tokens(const Call& call) {
  const Service& service = call.service;
  const jinja::Text prompt = service.chat_template.render(read_chat(call.body, service));
  return answer_with("input_tokens", encode_prompt(prompt, service.tokenizer).size());
}

}  // namespace khipu::server
