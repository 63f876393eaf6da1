// Hashes that tell texts and settings apart. Saved states hold them, so they never change. They stop no forger.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>

struct XXH3_state_s;

namespace khipu {

// XXH3, 64 bits.
uint64_t digest_bytes(std::span<const std::byte> bytes, uint64_t seed = 0);

inline uint64_t digest_words(std::initializer_list<uint64_t> words, uint64_t seed = 0) {
  return digest_bytes(std::as_bytes(std::span(words.begin(), words.size())), seed);
}

// digest_bytes of all that is added, end to end.
class Digester {
 public:
  Digester();
  void add(std::span<const std::byte> bytes);
  uint64_t digest() const;

 private:
  std::shared_ptr<XXH3_state_s> state_;
};

}  // namespace khipu
