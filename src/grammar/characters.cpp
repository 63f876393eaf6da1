#include "grammar/characters.h"

#include <algorithm>

#include "tokenizer/unicode.h"

namespace khipu::grammar {
namespace {

// Splits a range until each byte of its spelling varies independently of the others.
void add_spellings(Builder& builder, CharacterRange range, std::vector<Id>& spellings) {
  const auto split_after = [&](char32_t code) {
    add_spellings(builder, {range.first, code}, spellings);
    add_spellings(builder, {code + 1, range.last}, spellings);
  };
  for (const char32_t longest : {0x7f, 0x7ff, 0xffff}) {
    if (range.first <= longest && longest < range.last) return split_after(longest);
  }
  for (const char32_t tail : {0x3f, 0xfff, 0x3ffff}) {
    if (range.last < 0x80 || (range.first | tail) == (range.last | tail)) break;
    if ((range.first & tail) != 0) return split_after(range.first | tail);
    if ((range.last & tail) != tail) return split_after((range.last & ~tail) - 1);
  }
  std::string first;
  std::string last;
  append_character(range.first, first);
  append_character(range.last, last);
  std::vector<Id> bytes;
  for (size_t at = 0; at < first.size(); ++at) {
    bytes.push_back(builder.bytes(static_cast<unsigned char>(first[at]), static_cast<unsigned char>(last[at])));
  }
  spellings.push_back(bytes.size() == 1 ? bytes.front() : builder.sequence(std::move(bytes)));
}

}  // namespace

Characters all_but(Characters excluded) {
  std::ranges::sort(excluded, {}, &CharacterRange::first);
  Characters others;
  char32_t next = 0;
  for (const CharacterRange& range : excluded) {
    if (range.first > next) others.push_back({next, range.first - 1});
    next = std::max<char32_t>(next, range.last + 1);
  }
  if (next <= kLastCharacter) others.push_back({next, kLastCharacter});
  return others;
}

Characters without(const Characters& characters, const Characters& excluded) {
  Characters unwanted = all_but(characters);
  unwanted.insert(unwanted.end(), excluded.begin(), excluded.end());
  return all_but(std::move(unwanted));
}

Id one_of(Builder& builder, const Characters& characters) {
  std::vector<Id> spellings;
  for (const CharacterRange& range : without(characters, {{0xd800, 0xdfff}})) add_spellings(builder, range, spellings);
  return spellings.size() == 1 ? spellings.front() : builder.choice(std::move(spellings));
}

}  // namespace khipu::grammar
