// Text to tokens and back.
#include "api/model.h"
#include "engine/text_pairs.h"
#include "formats/printable.h"

using namespace khipu;
using namespace khipu::api;

static_assert(KHIPU_TOKEN_NORMAL == static_cast<int>(TokenType::kNormal) &&
              KHIPU_TOKEN_BYTE == static_cast<int>(TokenType::kByte));

void khipu::api::check_tokens(std::span<const Token> tokens, const Tokenizer& tokenizer) {
  for (size_t index = 0; index < tokens.size(); ++index) {
    if (tokens[index] >= 0 && tokens[index] < tokenizer.size()) continue;
    fail("the id {}{} is outside the vocabulary of {}", tokens[index],
         tokens.size() > 1 ? fmt::format(", at index {},", index) : "", tokenizer.size());
  }
}

namespace {

bool spells_special(khipu_text_flags flags, khipu_text_flags also_allowed = 0) {
  const khipu_text_flags stray = flags & ~(KHIPU_SPELL_SPECIAL | also_allowed);
  if (stray != 0) fail("`flags` has {:#x}, which this call does not take", stray);
  return (flags & KHIPU_SPELL_SPECIAL) != 0;
}

const Tokenizer& tokenizer_with(const khipu_model* model, std::span<const Token> tokens) {
  const Tokenizer& tokenizer = loaded(model).tokenizer();
  check_tokens(tokens, tokenizer);
  return tokenizer;
}

std::optional<Token> token_with_role(const LoadedModel& model, std::string_view role) {
  const Tokenizer& tokenizer = model.tokenizer();
  if (role == "bos") return tokenizer.bos();
  if (role == "eos") return tokenizer.eos();
  const auto id = model.metadata().find<int64_t>(
      fmt::format("tokenizer.ggml.{}_token_id", role == "separator" ? std::string_view("seperator") : role));
  // Files say "none" with -1, or with all 32 bits set.
  return id && *id >= 0 && *id < tokenizer.size() ? std::optional<Token>(*id) : std::nullopt;
}

}  // namespace

khipu_status khipu_vocabulary_get_info(const khipu_model* model, khipu_vocabulary_info* info) {
  return guarded([&] {
    const Tokenizer& tokenizer = loaded(model).tokenizer();
    write_struct({.adds_bos = tokenizer.adds_bos(), .adds_eos = tokenizer.adds_eos(), .size = tokenizer.size()}, info,
                 "info");
  });
}

khipu_status khipu_tokenize(const khipu_model* model, const char* text, size_t length, khipu_text_flags flags,
                            khipu_token* tokens, size_t capacity, size_t* count) {
  return guarded([&] {
    const EncodeOptions options{.add_special = (flags & KHIPU_ADD_SPECIAL) != 0,
                                .parse_special = spells_special(flags, KHIPU_ADD_SPECIAL)};
    write_numbers(loaded(model).tokenizer().encode(text_of(text, length, "text"), options), tokens, capacity, count);
  });
}

khipu_status khipu_tokenize_pair(const khipu_model* model, const char* query, size_t query_length, const char* document,
                                 size_t document_length, khipu_token* tokens, size_t capacity, size_t* count,
                                 size_t* second_start) {
  return guarded([&] {
    size_t& start = required(second_start, "second_start");
    const LoadedModel& source = loaded(model);
    const PairFormat format = blaming(KHIPU_REFUSED, [&] { return PairFormat(source.metadata(), source.tokenizer()); });
    const EmbeddingInput input =
        format(text_of(query, query_length, "query"), text_of(document, document_length, "document"));
    write_numbers(input.tokens, tokens, capacity, count);
    start = std::min(input.second_segment, input.tokens.size());
  });
}

khipu_status khipu_detokenize(const khipu_model* model, const khipu_token* tokens, size_t count, khipu_text_flags flags,
                              char* text, size_t capacity, size_t* length) {
  return guarded([&] {
    const std::span<const Token> given = array_of(tokens, count, "tokens");
    write_text(tokenizer_with(model, given).detokenize(given, spells_special(flags)), text, capacity, length);
  });
}

khipu_status khipu_token_piece(const khipu_model* model, khipu_token token, khipu_text_flags flags, const char** bytes,
                               size_t* length) {
  return guarded([&] {
    const char*& start = required(bytes, "bytes");
    const std::string_view piece = tokenizer_with(model, {&token, 1}).piece(token, spells_special(flags));
    required(length, "length") = piece.size();
    start = piece.empty() ? "" : piece.data();
  });
}

khipu_status khipu_token_get_type(const khipu_model* model, khipu_token token, khipu_token_type* type) {
  return guarded([&] {
    required(type, "type") = static_cast<khipu_token_type>(tokenizer_with(model, {&token, 1}).type(token));
  });
}

khipu_status khipu_token_ends_generation(const khipu_model* model, khipu_token token, bool* ends) {
  return guarded([&] { required(ends, "ends") = tokenizer_with(model, {&token, 1}).ends_generation(token); });
}

khipu_status khipu_special_token(const khipu_model* model, const char* role, khipu_token* token) {
  return guarded([&] {
    const LoadedModel& source = loaded(model);
    const std::string_view name = required_text(role, "role");
    const std::optional<Token> found = blaming(KHIPU_BAD_MODEL, [&] { return token_with_role(source, name); });
    if (!found) fail_with(KHIPU_NOT_FOUND, "the vocabulary has no token with the role {}", printable(name));
    required(token, "token") = *found;
  });
}
