// The integers of numpy.random.default_rng(seed): PCG64 (O'Neill, 2014), seeded as NumPy's SeedSequence does it.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace khipu {

class NumpyRandom {
 public:
  explicit NumpyRandom(uint32_t seed) {
    const std::array<uint32_t, 4> pool = mixed_pool(seed);
    Hash hash{0x8b51f9dd, 0x58f38ded};
    std::array<uint64_t, 4> words{};
    for (size_t half = 0; half < 2 * words.size(); ++half)
      words[half / 2] |= uint64_t{hash(pool[half % 4])} << half % 2 * 32;
    increment_ = (wide(words[2], words[3]) << 1) | 1;
    state_ = increment_ + wide(words[0], words[1]);
    next();
  }

  // As integers(0, bound), by Lemire's method. For a bound above 2^32: smaller ones take half a word each.
  uint64_t below(uint64_t bound) {
    Wide product = Wide{next()} * bound;
    while (static_cast<uint64_t>(product) < -bound % bound) product = Wide{next()} * bound;
    return static_cast<uint64_t>(product >> 64);
  }

 private:
  __extension__ using Wide = unsigned __int128;

  // Each call has another key.
  struct Hash {
    uint32_t key;
    uint32_t factor;

    uint32_t operator()(uint32_t value) {
      value ^= key;
      key *= factor;
      value *= key;
      return value ^ value >> 16;
    }
  };

  static Wide wide(uint64_t high, uint64_t low) { return Wide{high} << 64 | low; }

  static std::array<uint32_t, 4> mixed_pool(uint32_t seed) {
    Hash hash{0x43b0d7e5, 0x931e8875};
    std::array<uint32_t, 4> pool = {hash(seed), hash(0), hash(0), hash(0)};
    for (const uint32_t& from : pool) {
      for (uint32_t& to : pool) {
        if (&to == &from) continue;
        to = 0xca01f9dd * to - 0x4973f715 * hash(from);
        to ^= to >> 16;
      }
    }
    return pool;
  }

  uint64_t next() {
    state_ = state_ * wide(0x2360ed051fc65da4, 0x4385df649fccf645) + increment_;
    return std::rotr(static_cast<uint64_t>(state_ >> 64 ^ state_), static_cast<int>(state_ >> 122));
  }

  Wide state_ = 0;
  Wide increment_ = 0;
};

}  // namespace khipu
