#include "grammar/string_syntax.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "tokenizer/unicode.h"

namespace khipu::grammar {
namespace {

constexpr size_t kMaxNameBytes = 1024;
constexpr CharacterRange kBeyondAscii = {0x80, kLastCharacter};

// \uD800 to \uDFFF come only in pairs, which are one character.
Id numbered_escape(Builder& builder) {
  const Characters digits = {{'0', '9'}, {'a', 'f'}, {'A', 'F'}};
  const Characters d = {{'d', 'd'}, {'D', 'D'}};
  const Id hex = one_of(builder, digits);
  const auto unit = [&, start = builder.literal("\\u")](const Characters& first, Id second) {
    return builder.sequence({start, one_of(builder, first), second, hex, hex});
  };
  const Id pair = builder.sequence({unit(d, one_of(builder, {{'8', '9'}, {'a', 'b'}, {'A', 'B'}})),
                                    unit(d, one_of(builder, {{'c', 'f'}, {'C', 'F'}}))});
  return builder.choice({pair, unit(without(digits, d), hex), unit(d, builder.bytes('0', '7'))});
}

}  // namespace

StringSyntax::StringSyntax(Builder& builder, char mark, Characters plain)
    : builder_(&builder), mark_(mark), plain_(std::move(plain)), beyond_ascii_(one_of(builder, {kBeyondAscii})) {
  any_character_ = plain_character(plain_);
  plain_text_ = builder.repeat(any_character_, 0);
}

StringSyntax StringSyntax::escaped(Builder& builder, char mark) {
  const auto code = static_cast<char32_t>(mark);
  StringSyntax syntax(builder, mark, all_but({{0, 0x1f}, {code, code}, {'\\', '\\'}}));
  Characters letters = {{code, code}};
  for (const char32_t letter : std::u32string_view(U"\"\\/bfnrt")) letters.push_back({letter, letter});
  const Id short_escape = builder.sequence({builder.literal("\\"), one_of(builder, letters)});
  syntax.any_character_ = builder.choice({syntax.any_character_, short_escape, numbered_escape(builder)});
  syntax.open_ = syntax.close_ = builder.bytes(mark, mark);
  return syntax;
}

StringSyntax StringSyntax::raw(Builder& builder, Id open, Id padding, std::string_view close) {
  const char32_t first = first_character(close).code;
  StringSyntax syntax(builder, 0, all_but({{first, first}}));
  syntax.any_character_ = syntax.plain_character(all_but({}));
  syntax.open_ = open;
  syntax.close_ = builder.sequence({padding, builder.commit(close)});
  return syntax;
}

StringSyntax StringSyntax::bare(Builder& builder) {
  StringSyntax syntax(builder, 0, {{'-', '.'}, {'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}, kBeyondAscii});
  syntax.open_ = syntax.close_ = builder.literal("");
  return syntax;
}

std::string StringSyntax::spelling(char32_t code) const {
  std::string text = is_raw() ? "" : json_escape(code, mark_);
  if (text.empty()) append_character(code, text);
  return text;
}

// Spelling all of Unicode takes many expressions, so they are shared.
Id StringSyntax::plain_character(const Characters& characters) {
  if (!without({kBeyondAscii}, characters).empty()) return one_of(*builder_, characters);
  return builder_->choice({one_of(*builder_, without(characters, {kBeyondAscii})), beyond_ascii_});
}

Id StringSyntax::character(const Characters& characters) {
  const Characters special = without(characters, plain_);
  if (special.empty()) return plain_character(characters);
  std::vector<Id> options = {plain_character(without(characters, special))};
  // A class such as "any character" must not swallow the end of a raw string before the rest of a pattern has come.
  if (is_raw() && without({{kLastCharacter, kLastCharacter}}, characters).empty()) return options.front();
  for (const CharacterRange& range : special) {
    for (char32_t code = range.first; code <= range.last; ++code) options.push_back(builder_->literal(spelling(code)));
  }
  return builder_->choice(std::move(options));
}

Id StringSyntax::text(std::string_view text) {
  std::string spelled;
  for (const char byte : text) spelled += (byte & 0x80) != 0 ? std::string{byte} : spelling(byte);
  return builder_->literal(spelled);
}

Id StringSyntax::ending_other_than(std::span<const std::string_view> endings, bool may_be_empty) {
  std::map<char32_t, std::vector<std::string_view>> by_start;
  for (const std::string_view ending : endings) {
    if (ending.empty()) continue;
    const Character first = first_character(ending);
    by_start[first.code].push_back(ending.substr(first.size));
  }
  std::vector<Id> options;
  if (may_be_empty && std::ranges::count(endings, "") == 0) options.push_back(builder_->literal(""));
  Characters taken;
  for (const auto& [code, rests] : by_start) {
    options.push_back(builder_->sequence({builder_->literal(spelling(code)), ending_other_than(rests, true)}));
    taken.push_back({code, code});
  }
  options.push_back(builder_->sequence({plain_character(without(plain_, taken)), plain_text_}));
  return builder_->choice(std::move(options));
}

Id StringSyntax::name_other_than(std::span<const std::string_view> names) {
  for (const std::string_view name : names) {
    if (name.size() > kMaxNameBytes) fail("a property's name is over the limit of {} bytes", kMaxNameBytes);
  }
  return names.empty() && !is_raw() ? builder_->repeat(any_character_, 0) : ending_other_than(names, !is_raw());
}

}  // namespace khipu::grammar
