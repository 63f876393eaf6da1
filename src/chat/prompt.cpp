#include "chat/prompt.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "chat/named_templates.h"
#include "formats/metadata.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

bool is_jinja(std::string_view text) {
  return text.find("{{") != std::string::npos || text.find("{%") != std::string::npos;
}

// Between a message's text and its closing marker a template may put a tag or two.
constexpr int kLongestClosing = 24;

bool is_marker(Token token, const Tokenizer& tokenizer) {
  return tokenizer.type(token) == TokenType::kControl || tokenizer.ends_generation(token);
}

// The end of the markers and blanks from `first` on, less the blanks at their end.
int end_of_markers(std::span<const Token> tokens, int first, const Tokenizer& tokenizer) {
  int end = first;
  for (int index = first; index < std::ssize(tokens); ++index) {
    if (is_marker(tokens[index], tokenizer)) {
      end = index + 1;
    } else if (tokenizer.piece(tokens[index]).find_first_not_of(" \r\n") != std::string_view::npos) {
      break;
    }
  }
  return end;
}

// Where each token starts in the text. A tokenizer may add or fold spaces, so only a control token's place is exact.
std::vector<size_t> token_offsets(const jinja::Text& text, std::span<const Token> tokens, const Tokenizer& tokenizer) {
  std::vector<size_t> offsets;
  size_t certain = 0;
  size_t guess = 0;
  for (const Token token : tokens) {
    const std::string_view piece = tokenizer.piece(token, /*special=*/true);
    if (tokenizer.type(token) != TokenType::kControl || piece.empty()) {
      offsets.push_back(std::exchange(guess, guess + piece.size()));
      continue;
    }
    // The first token may be a BOS that the text does not spell.
    size_t found =
        offsets.empty() && !text.bytes().starts_with(piece) ? std::string::npos : text.bytes().find(piece, certain);
    while (found != std::string::npos && text.origin_at(found) != jinja::Origin::kTemplate) {
      found = text.bytes().find(piece, found + 1);
    }
    if (found != std::string::npos) guess = certain = found + piece.size();
    offsets.push_back(found == std::string::npos ? guess : found);
  }
  for (size_t index = offsets.size(); index-- > 1;) offsets[index - 1] = std::min(offsets[index - 1], offsets[index]);
  return offsets;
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

Prompt chat_prompt(const jinja::Text& text, size_t messages, const Tokenizer& tokenizer) {
  Prompt prompt{encode_prompt(text, tokenizer), std::vector<int>(messages), 0, true};
  const std::vector<size_t> offsets = token_offsets(text, prompt.tokens, tokenizer);
  const auto token_at = [&](size_t byte) {
    return static_cast<int>(std::ranges::lower_bound(offsets, byte) - offsets.begin());
  };
  std::vector<size_t> text_ends(messages);
  size_t first_byte = SIZE_MAX;
  for (const jinja::Text::CallerRange& range : text.caller_ranges()) {
    if (range.origin == jinja::Origin::kCaller) continue;
    text_ends.at(static_cast<size_t>(range.origin)) = range.end;
    first_byte = std::min(first_byte, range.begin);
  }
  prompt.opening = first_byte == SIZE_MAX ? 0 : token_at(first_byte);
  const int size = static_cast<int>(prompt.tokens.size());
  for (size_t message = 0; message < messages; ++message) {
    const int earlier_end = message > 0 ? prompt.message_ends[message - 1] : 0;
    const int after_text = text_ends[message] > 0 ? token_at(text_ends[message]) : earlier_end;
    int& end = prompt.message_ends[message] = after_text;
    for (int index = after_text; index < std::min(after_text + kLongestClosing, size); ++index) {
      if (!is_marker(prompt.tokens[index], tokenizer)) continue;
      end = end_of_markers(prompt.tokens, index, tokenizer);
      break;
    }
  }
  return prompt;
}

Prompt plain_prompt(std::vector<Token> tokens, const Tokenizer& tokenizer) {
  Prompt prompt{std::move(tokens)};
  for (int index = 0; index < std::ssize(prompt.tokens); ++index) {
    if (!tokenizer.ends_generation(prompt.tokens[index])) continue;
    prompt.message_ends.push_back(end_of_markers(prompt.tokens, index, tokenizer));
    index = prompt.message_ends.back() - 1;
  }
  return prompt;
}

}  // namespace khipu
