// SentencePiece's precompiled normalisation table.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace khipu {

class Charsmap {
 public:
  // One that changes nothing.
  Charsmap() = default;
  // `bytes` holds the trie's size as a u32, a Darts double-array trie, and replacements that each end in a zero byte.
  explicit Charsmap(std::span<const uint8_t> bytes);

  void append_mapped(std::string_view text, std::string& output) const;

 private:
  std::optional<std::string_view> replacement(std::string_view text) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace khipu
