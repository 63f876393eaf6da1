#include "tokenizer/charsmap.h"

#include "base/bytes.h"
#include "base/error.h"
#include "tokenizer/unicode.h"

namespace khipu {
namespace {

constexpr size_t kMaxReplacementBytes = 255;  // NFKC's longest has 33

// The fields of a Darts unit.
constexpr uint32_t kValueFlag = 1U << 31;
uint32_t label(uint32_t unit) { return unit & (kValueFlag | 0xffU); }
bool has_leaf(uint32_t unit) { return (unit & 0x100U) != 0; }
uint32_t offset(uint32_t unit) { return (unit >> 10) << ((unit & 0x200U) != 0 ? 8 : 0); }

}  // namespace

Charsmap::Charsmap(std::span<const uint8_t> bytes) {
  if (bytes.empty()) return;
  const size_t trie_bytes = bytes.size() < 4 ? 0 : load_unaligned<uint32_t>(bytes.data());
  if (trie_bytes == 0 || trie_bytes % 4 != 0 || trie_bytes > bytes.size() - 4) {
    fail("the table is damaged: it claims a trie of {} bytes, and has {} in all", trie_bytes, bytes.size());
  }
  units_.resize(trie_bytes / 4);
  std::memcpy(units_.data(), bytes.data() + 4, trie_bytes);
  replacements_.assign(bytes.begin() + 4 + trie_bytes, bytes.end());
  if (!is_valid_utf8(replacements_)) fail("the table is damaged: its replacements are not UTF-8");
  size_t length = 0;
  for (const char byte : replacements_) {
    length = byte == 0 ? 0 : length + 1;
    if (length > kMaxReplacementBytes) fail("the table is damaged: a replacement does not end");
  }
}

// The replacement of the shortest key that `text` starts with.
std::optional<std::string_view> Charsmap::replacement(std::string_view text) const {
  size_t node = offset(units_[0]);
  for (const uint8_t byte : text) {
    node ^= byte;
    if (byte == 0 || node >= units_.size() || label(units_[node]) != byte) break;
    const uint32_t unit = units_[node];
    node ^= offset(unit);
    if (!has_leaf(unit)) continue;
    const size_t start = node < units_.size() ? units_[node] & ~kValueFlag : replacements_.size();
    if (start >= replacements_.size() || is_continuation_byte(replacements_[start])) break;
    return replacements_.c_str() + start;
  }
  return std::nullopt;
}

// SentencePiece itself takes the longest key at each place. This follows the `tokenizers` library, which replaces a
// short grapheme cluster as a whole and any other character by character. They differ only on unusual clusters.
void Charsmap::append_mapped(std::string_view text, std::string& output) const {
  constexpr size_t kLongestWholeCluster = 5;
  if (units_.empty()) {
    output += text;
    return;
  }
  while (!text.empty()) {
    std::string_view cluster = text.substr(0, first_grapheme_size(text));
    text.remove_prefix(cluster.size());
    if (const auto whole = cluster.size() <= kLongestWholeCluster ? replacement(cluster) : std::nullopt) {
      output += *whole;
      continue;
    }
    while (!cluster.empty()) {
      const std::string_view character = cluster.substr(0, first_character(cluster).size);
      output += replacement(character).value_or(character);
      cluster.remove_prefix(character.size());
    }
  }
}

}  // namespace khipu
