#include "chat/prompt.h"

#include "base/log.h"
#include "chat/named_templates.h"
#include "formats/metadata.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

bool is_jinja(std::string_view text) {
  return text.find("{{") != std::string::npos || text.find("{%") != std::string::npos;
}

}  // namespace

std::string template_text(std::string_view text_or_name) {
  if (is_jinja(text_or_name)) return std::string(text_or_name);
  if (std::optional<std::string> text = named_template(text_or_name)) return *text;
  fail("expected Jinja text or a format's name, found \"{:.60}\". The names are {}", text_or_name, template_names());
}

TemplateSource select_template(const Metadata& metadata, const Tokenizer& tokenizer, TemplateSource replacement) {
  TemplateSource source = std::move(replacement);
  if (source.name.empty()) {
    source.name = "the chat template of " + metadata.source();
    source.text = metadata.get_or<std::string>("tokenizer.chat_template", "");
    if (!is_jinja(source.text)) {
      const bool named = named_template(source.text).has_value();
      if (!named) log_warning("{} has no chat template, so ChatML is used", metadata.source());
      source.text = template_text(named ? source.text : "chatml");
    }
  }
  if (const auto bos = tokenizer.bos()) source.bos_token = tokenizer.piece(*bos, /*special=*/true);
  if (const auto eos = tokenizer.eos()) source.eos_token = tokenizer.piece(*eos, /*special=*/true);
  return source;
}

std::vector<Token> encode_prompt(const jinja::Text& prompt, const Tokenizer& tokenizer) {
  std::vector<TextRange> user_text;
  for (const jinja::Text::Range& range : prompt.caller_ranges()) user_text.push_back({range.begin, range.end});
  std::vector<Token> tokens = tokenizer.encode(prompt.bytes(), {.parse_special = true, .user_text = user_text});
  const std::optional<Token> bos = tokenizer.bos();
  if (bos && tokenizer.adds_bos() && (tokens.empty() || tokens.front() != *bos)) tokens.insert(tokens.begin(), *bos);
  return tokens;
}

}  // namespace khipu
