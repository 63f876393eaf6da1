// Runs of 32 values from the blocks of each quantised type. formats/unpack.cpp describes the layouts.
#pragma once

#include <bit>
#include <numeric>

#include "compute/cuda/kernels/hardware.h"
#include "compute/cuda/tasks/tiles.h"
#include "formats/codebooks.h"

namespace khipu::cuda {

// Value i is scales[i / 16] * (byte i of `quants` - offset) - mins[i / 16].
struct QuantRun {
  uint32_t quants[8];
  int offset;
  float scales[2];
  float mins[2];

  KHIPU_DEVICE void set(int new_offset, float first_scale, float second_scale, float min = 0) {
    offset = new_offset;
    scales[0] = first_scale;
    scales[1] = second_scale;
    mins[0] = mins[1] = min;
  }
};

// A block whose address is a multiple of `Alignment`, which decides how wide its loads are. Where that is 16, a load's
// pieces of 16 bytes may lie apart.
template <int Alignment, int PiecesApart = 16>
struct BlockBytes {
  const uint8_t* bytes;

  KHIPU_DEVICE int operator[](int at) const { return bytes[at]; }
  KHIPU_DEVICE int signed_byte(int at) const { return static_cast<int8_t>(bytes[at]); }
  KHIPU_DEVICE uint16_t two_bytes(int at) const { return *reinterpret_cast<const uint16_t*>(bytes + at); }
  KHIPU_DEVICE uint32_t four_bytes(int at) const { return two_bytes(at) | uint32_t{two_bytes(at + 2)} << 16; }
  KHIPU_DEVICE float half(int at) const { return from_half(two_bytes(at)); }
  // Of a run of `Bits`-bit fields, packed from the lowest bit up.
  template <int Bits>
  KHIPU_DEVICE int field(int at, int index) const {
    return bytes[at + index * Bits / 8] >> (index * Bits % 8) & ((1 << Bits) - 1);
  }

  // `at` is as aligned as the block.
  template <int Count>
  KHIPU_DEVICE void load(int at, uint32_t* words) const {
    if constexpr (Alignment == 16) {
#pragma unroll
      for (int four = 0; four < Count / 4; ++four) {
        const FourWords loaded = *reinterpret_cast<const FourWords*>(bytes + at + four * PiecesApart);
#pragma unroll
        for (int word = 0; word < 4; ++word) words[4 * four + word] = loaded.words[word];
      }
    } else {
      const int past = Alignment >= 4 ? 0 : static_cast<int>(reinterpret_cast<uintptr_t>(bytes + at) % 4);
      const auto* aligned = reinterpret_cast<const uint32_t*>(bytes + at - past);
#pragma unroll
      for (int word = 0; word < Count; ++word) {
        const uint32_t next = word + 1 < Count || past > 0 ? aligned[word + 1] : 0;
        words[word] = Alignment >= 4 ? aligned[word] : word_from(aligned[word], next, 8 * past);
      }
    }
  }

  // `Bits` bits from `shift` on, of each of 32 bytes. They join the quants at bit `To`.
  template <int Bits, int To = 0>
  KHIPU_DEVICE void add_stripe(int at, int shift, QuantRun& run) const {
    uint32_t words[8];
    load<8>(at, words);
#pragma unroll
    for (int word = 0; word < 8; ++word) {
      const uint32_t fields = (words[word] >> shift & ((1U << Bits) - 1) * 0x01010101U) << To;
      run.quants[word] = To == 0 ? fields : run.quants[word] | fields;
    }
  }

  // The low nibbles of `Words` words, and then their high ones.
  template <int Words = 4>
  KHIPU_DEVICE void load_nibbles(int at, uint32_t* quants) const {
    load<Words>(at, quants);
#pragma unroll
    for (int word = 0; word < Words; ++word) {
      quants[Words + word] = quants[word] >> 4 & 0x0f0f0f0fU;
      quants[word] &= 0x0f0f0f0fU;
    }
  }
};

// The lowest four bits, each as a byte of 0 or 1.
KHIPU_DEVICE uint32_t bits_as_bytes(uint32_t bits) { return (bits & 15) * 0x00204081U & 0x01010101U; }

// Sixteen signed levels, raised by 128.
constexpr FourWords raised(const std::array<int8_t, 16>& levels) {
  FourWords table{};
  for (int level = 0; level < 16; ++level) table.words[level / 4] |= (levels[level] + 128U) << (level % 4 * 8);
  return table;
}
inline constexpr FourWords kIq4Table = raised(kIq4Values), kFp4Table = raised(kFp4Values);

template <FourWords Table>
KHIPU_DEVICE uint32_t look_up(uint32_t nibbles_as_bytes) {
  const uint32_t picks = pick_bytes(nibbles_as_bytes | nibbles_as_bytes >> 4, 0, 0x4420);
  return pick_bytes(pick_bytes(Table.words[0], Table.words[1], picks & 0x7777),
                    pick_bytes(Table.words[2], Table.words[3], picks & 0x7777), 0x3210 | (picks & 0x8888) >> 1);
}

template <FourWords Table>
KHIPU_DEVICE void look_up(QuantRun& run, float first_scale, float second_scale) {
#pragma unroll
  for (uint32_t& word : run.quants) word = look_up<Table>(word);
  run.set(128, first_scale, second_scale);
}

template <int Bits, bool HasMin, class Block>
KHIPU_DEVICE void read_small(Block block, QuantRun& run) {
  constexpr int kFifthBits = HasMin ? 4 : 2;
  block.load_nibbles(kFifthBits + (Bits == 5 ? 4 : 0), run.quants);
  if constexpr (Bits == 5) {
#pragma unroll
    for (int word = 0; word < 8; ++word)
      run.quants[word] |= bits_as_bytes(block.four_bytes(kFifthBits) >> 4 * word) << 4;
  }
  run.set(HasMin ? 0 : 1 << (Bits - 1), block.half(0), block.half(0), HasMin ? -block.half(2) : 0);
}

template <class Block>
KHIPU_DEVICE void set_q45_k_scales(Block block, int index, QuantRun& run) {
  uint32_t head[4];
  block.template load<4>(0, head);
  const auto sub = [&](uint32_t own, int nibble) {
    const uint32_t four = index < 4 ? own & 0x3f3f3f3fU : (head[3] >> nibble & 0x0f0f0f0fU) | (own >> 2 & 0x30303030U);
    return static_cast<float>(four >> (index % 4 * 8) & 255);
  };
  const float scale = from_half(head[0] & 0xffff) * sub(head[1], 0);
  run.set(0, scale, scale, from_half(head[0] >> 16) * sub(head[2], 4));
}

template <class Block>
KHIPU_DEVICE void read_q6_k(Block block, int index, float scale, QuantRun& run) {
  block.template add_stripe<4>(index / 4 * 64 + index % 2 * 32, index / 2 % 2 * 4, run);
  block.template add_stripe<2, 4>(128 + index / 4 * 32, index % 4 * 2, run);
  run.set(32, scale * block.signed_byte(192 + 2 * index), scale * block.signed_byte(193 + 2 * index));
}

// For the types whose block is one run: its scale, and then its quants.
template <TensorType Type, class Scale, class Quants>
KHIPU_DEVICE void read_scaled_run(Scale scale, Quants quants, QuantRun& run) {
  if constexpr (Type == TensorType::kQ8_0) {
    quants.template load<8>(0, run.quants);
#pragma unroll
    for (uint32_t& word : run.quants) word ^= 0x80808080U;
    run.set(128, scale.half(0), scale.half(0));
  } else if constexpr (Type == TensorType::kQ4_0) {
    quants.load_nibbles(0, run.quants);
    run.set(8, scale.half(0), scale.half(0));
  } else {
    static_assert(Type == TensorType::kMXFP4);
    const auto power = std::bit_cast<float>(scale[0] < 2 ? 0x200000 << scale[0] : (scale[0] - 1) << 23);
    quants.load_nibbles(0, run.quants);
    look_up<kFp4Table>(run, power, power);
  }
}

KHIPU_DEVICE float nvfp4_scale(int byte) {
  const int exponent = byte >> 3 & 15;
  const auto power = std::bit_cast<float>(((exponent == 0 ? 1 : exponent) + 116) << 23);
  return byte == 0x7f ? 0 : static_cast<float>((byte & 7) + (exponent == 0 ? 0 : 8)) * power;
}

template <class Block>
KHIPU_DEVICE void read_tq1_0(Block block, int index, QuantRun& run) {
#pragma unroll
  for (int word = 0; word < 8; ++word) {
    const int value = 32 * index + 4 * word;
    const int at = value < 160 ? value % 32 : value < 240 ? 32 + value % 16 : 48;
    const int digit = value < 160 ? value / 32 : value < 240 ? (value - 160) / 16 : (value - 240) / 4;
    const uint32_t power = 0x511b090301ULL >> 8 * digit & 255;
    const auto two_digits = [&](uint32_t bytes) {
      return ((bytes & 0x00ff00ffU) * power & 0x00ff00ffU) * 3 >> 8 & 0x00030003U;
    };
    run.quants[word] = two_digits(block.four_bytes(at)) | two_digits(block.four_bytes(at) >> 8) << 8;
  }
  run.set(1, block.half(52), block.half(52));
}

// The codebook types come in octets, four to a run.

KHIPU_DEVICE void set_iq1_octet(QuantRun& run, int octet, uint64_t entry, bool shifted_down) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const uint32_t raised_by_one =
        ((static_cast<uint32_t>(entry >> 32 * half) & 0x03030303U) + 0x01010101U) & 0x03030303U;
    run.quants[2 * octet + half] = 8 * raised_by_one + (shifted_down ? 0 : 0x02020202U);
  }
}

KHIPU_DEVICE void set_signed_octet(QuantRun& run, int octet, uint64_t magnitudes, uint32_t signs) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const auto four = static_cast<uint32_t>(magnitudes >> 32 * half);
    const uint32_t negative = bits_as_bytes(signs >> 4 * half) * 255;
    run.quants[2 * octet + half] = 0x80808080U + (four & ~negative) - (four & negative);
  }
}

KHIPU_DEVICE uint32_t with_parity(uint32_t signs) { return (signs & 127) | (count_ones(signs & 127) & 1) << 7; }

template <TensorType Type, class Block>
KHIPU_DEVICE void read_octet(Block block, int index, int own, const void* codebook, QuantRun& run) {
  using enum TensorType;
  const int octet = 4 * index + own;
  const auto* octets = static_cast<const uint64_t*>(codebook);
  const auto two_fours = [fours = static_cast<const uint32_t*>(codebook)](int first, int second) {
    return fours[first] | uint64_t{fours[second]} << 32;
  };
  if constexpr (Type == kIQ1_S) {
    const int word = block.two_bytes(34 + 2 * index);
    set_iq1_octet(run, own, octets[block[2 + octet] + 256 * (word >> 3 * own & 7)], word >> 15);
  } else if constexpr (Type == kIQ1_M) {
    const int nibble = block.template field<4>(32, octet);
    set_iq1_octet(run, own, octets[block[octet] + 256 * (nibble & 7)], nibble >> 3);
  } else if constexpr (Type == kIQ2_XXS) {
    set_signed_octet(run, own, octets[block[2 + 8 * index + own]],
                     with_parity(block.four_bytes(6 + 8 * index) >> 7 * own));
  } else if constexpr (Type == kIQ2_XS) {
    const int word = block.two_bytes(2 + 2 * octet);
    set_signed_octet(run, own, octets[word & 511], with_parity(word >> 9));
  } else if constexpr (Type == kIQ2_S) {
    set_signed_octet(run, own, octets[block[2 + octet] + 256 * block.template field<2>(66, octet)], block[34 + octet]);
  } else if constexpr (Type == kIQ3_XXS) {
    set_signed_octet(run, own, two_fours(block[2 + 2 * octet], block[3 + 2 * octet]),
                     with_parity(block.four_bytes(66 + 4 * index) >> 7 * own));
  } else {
    const int high = block.template field<2>(66, octet);
    set_signed_octet(run, own,
                     two_fours(block[2 + 2 * octet] + 256 * (high & 1), block[3 + 2 * octet] + 128 * (high & 2)),
                     block[74 + octet]);
  }
}

template <TensorType Type, class Block>
KHIPU_DEVICE void read_codebook_run(Block block, int index, const void* codebook, QuantRun& run) {
  using enum TensorType;
#pragma unroll
  for (int own = 0; own < 4; ++own) read_octet<Type>(block, index, own, codebook, run);
  const auto set = [&](float scale, int first, int second) {
    run.set(Type == kIQ1_S || Type == kIQ1_M ? 9 : 128, scale * (2 * first + 1), scale * (2 * second + 1));
  };
  if constexpr (Type == kIQ1_M) {
    const auto nibble = [&](int word) { return block.two_bytes(48 + 2 * word) >> 12 << 4 * word; };
    const int subs = block.two_bytes(48 + index / 2 * 2) >> index % 2 * 6;
    set(from_half(nibble(0) | nibble(1) | nibble(2) | nibble(3)) / 8, subs & 7, subs >> 3 & 7);
  } else if constexpr (Type == kIQ2_XS || Type == kIQ2_S) {
    const int subs = block[(Type == kIQ2_XS ? 66 : 74) + index];
    set(block.half(0) / 8, subs & 15, subs >> 4);
  } else {
    const int sub = Type == kIQ1_S     ? block[35 + 2 * index] >> 4 & 7
                    : Type == kIQ2_XXS ? block[9 + 8 * index] >> 4
                    : Type == kIQ3_XXS ? block[69 + 4 * index] >> 4
                                       : block.template field<4>(106, index);
    set(block.half(0) / (Type == kIQ3_S ? 1 : Type == kIQ3_XXS ? 4 : 8), sub, sub);
  }
}

template <TensorType Type>
inline constexpr int kBlockBytes = traits(Type).block_bytes;
template <TensorType Type>
inline constexpr int kBlockRuns = traits(Type).block_values / kRunValues;

// `row` is as aligned as the size of a block, up to 16.
template <TensorType Type>
KHIPU_DEVICE QuantRun read_run(const std::byte* row, unsigned number, const void* codebook) {
  using enum TensorType;
  const BlockBytes<std::gcd(kBlockBytes<Type>, 16)> block{reinterpret_cast<const uint8_t*>(row) +
                                                          number / kBlockRuns<Type> * kBlockBytes<Type>};
  const int index = number % kBlockRuns<Type>;
  QuantRun run;
  if constexpr (Type == kQ8_0 || Type == kQ4_0 || Type == kMXFP4) {
    read_scaled_run<Type>(block, decltype(block){block.bytes + kBlockBytes<Type> % 16}, run);
  } else if constexpr (Type == kQ4_1 || Type == kQ5_0 || Type == kQ5_1) {
    read_small<Type == kQ4_1 ? 4 : 5, Type == kQ4_1 || Type == kQ5_1>(block, run);
  } else if constexpr (Type == kIQ4_NL) {
    block.load_nibbles(2, run.quants);
    look_up<kIq4Table>(run, block.half(0), block.half(0));
  } else if constexpr (Type == kNVFP4) {
    block.template load_nibbles<2>(4 + 16 * index, run.quants);
    block.template load_nibbles<2>(12 + 16 * index, run.quants + 4);
    look_up<kFp4Table>(run, nvfp4_scale(block[2 * index]), nvfp4_scale(block[2 * index + 1]));
  } else if constexpr (Type == kIQ4_XS) {
    const int sub = block.template field<4>(4, index) + 16 * block.template field<2>(2, index) - 32;
    block.load_nibbles(8 + 16 * index, run.quants);
    look_up<kIq4Table>(run, block.half(0) * sub, block.half(0) * sub);
  } else if constexpr (Type == kQ2_K) {
    block.template add_stripe<2>(16 + index / 4 * 32, index % 4 * 2, run);
    run.set(0, block.half(80) * (block[2 * index] & 15), block.half(80) * (block[2 * index + 1] & 15));
    run.mins[0] = block.half(82) * (block[2 * index] >> 4);
    run.mins[1] = block.half(82) * (block[2 * index + 1] >> 4);
  } else if constexpr (Type == kQ3_K) {
    const auto scale = [&](int group) {
      const int sub =
          (block[96 + group % 8] >> group / 8 * 4 & 15) + 16 * (block[104 + group % 4] >> group / 4 * 2 & 3);
      return block.half(108) * (sub - 32);
    };
    block.template add_stripe<2>(32 + index / 4 * 32, index % 4 * 2, run);
    block.template add_stripe<1, 2>(0, index, run);
    run.set(4, scale(2 * index), scale(2 * index + 1));
  } else if constexpr (Type == kQ4_K || Type == kQ5_K) {
    block.template add_stripe<4>((Type == kQ5_K ? 48 : 16) + index / 2 * 32, index % 2 * 4, run);
    if constexpr (Type == kQ5_K) block.template add_stripe<1, 4>(16, index, run);
    set_q45_k_scales(block, index, run);
  } else if constexpr (Type == kQ6_K) {
    read_q6_k(block, index, block.half(208), run);
  } else if constexpr (Type == kTQ1_0) {
    read_tq1_0(block, index, run);
  } else if constexpr (Type == kTQ2_0) {
    block.template add_stripe<2>(index / 4 * 32, index % 4 * 2, run);
    run.set(1, block.half(64), block.half(64));
  } else {
    read_codebook_run<Type>(block, index, codebook, run);
  }
  return run;
}

// Some quantised types, of which one is chosen at run time.
template <TensorType... Types>
struct OneOf {
  KHIPU_DEVICE static QuantRun read(TensorType type, const std::byte* row, int number, const void* codebook) {
    QuantRun run{};
    (void)((type == Types && (run = read_run<Types>(row, number, codebook), true)) || ...);
    return run;
  }
};

using CacheTypes = OneOf<TensorType::kQ8_0, TensorType::kQ4_0, TensorType::kQ4_1, TensorType::kQ5_0, TensorType::kQ5_1,
                         TensorType::kIQ4_NL>;

template <size_t... Index>
auto quantised_types(std::index_sequence<Index...>) -> OneOf<kTensorTypes[3 + Index].type...>;
static_assert(!kTensorTypes[2].quantised() && kTensorTypes[3].quantised());
using AllTypes = decltype(quantised_types(std::make_index_sequence<std::size(kTensorTypes) - 3>()));

}  // namespace khipu::cuda
