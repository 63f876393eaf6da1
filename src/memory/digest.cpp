#include "memory/digest.h"

#include <xxhash.h>

#include <new>

namespace khipu {

uint64_t digest_bytes(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

Digester::Digester() : state_(XXH3_createState(), XXH3_freeState) {
  if (!state_) throw std::bad_alloc();
  XXH3_64bits_reset(state_.get());
}

void Digester::add(std::span<const std::byte> bytes) { XXH3_64bits_update(state_.get(), bytes.data(), bytes.size()); }

uint64_t Digester::digest() const { return XXH3_64bits_digest(state_.get()); }

}  // namespace khipu
