// See twins/rows.cpp.
#include "compute/cpu/simd/parts.h"
#include "formats/blocks.h"

namespace khipu::cpu::KHIPU_ISA {
namespace {

void add(const float* left, const float* right, float* result, int count) {
  for_vectors(count, [=](int at, int lanes) {
    store_first(result + at, load_first(left + at, lanes) + load_first(right + at, lanes), lanes);
  });
}

void multiply_rows(const float* left, const float* right, float* result, int count) {
  for_vectors(count, [=](int at, int lanes) {
    store_first(result + at, load_first(left + at, lanes) * load_first(right + at, lanes), lanes);
  });
}

void offset(const float* input, float term, float* result, int count) {
  for_vectors(count, [=](int at, int lanes) { store_first(result + at, load_first(input + at, lanes) + term, lanes); });
}

void scale(const float* input, float factor, float* result, int count) {
  for_vectors(count,
              [=](int at, int lanes) { store_first(result + at, load_first(input + at, lanes) * factor, lanes); });
}

void add_scaled(const float* input, float factor, float* sum, int count) {
  for_vectors(count, [=](int at, int lanes) {
    store_first(sum + at, fused(load_first(input + at, lanes), broadcast(factor), load_first(sum + at, lanes)), lanes);
  });
}

// The mean of terms, where step(partial sums, values) adds a term for each value.
template <class Step>
float mean_of(const float* input, int count, const Step& step) {
  Floats partial[kParts] = {};
  int at = 0;
  for (; at + kSumLanes <= count; at += kSumLanes) {
#pragma GCC unroll 4
    for (int part = 0; part < kParts; ++part)
      partial[part] = step(partial[part], load<Floats>(input + at + part * kLanes));
  }
#pragma GCC unroll 4
  for (int part = 0; part < kParts; ++part, at += kLanes) {
    if (at >= count) continue;
    const int lanes = least(count - at, kLanes);
    partial[part] = lane_numbers() < lanes ? step(partial[part], load_first(input + at, lanes)) : partial[part];
  }
  return sum_by_halves(partial) / static_cast<float>(count);
}

float mean(const float* input, int count) { return mean_of(input, count, kPlus); }

float mean_square(const float* input, float centre, int count) {
  return mean_of(input, count, [=](Floats sum, Floats x) { return fused(x - centre, x - centre, sum); });
}

void norm(const NormTask& task, const float* input, float* result) {
  const float* weight = task.weight;
  const float* bias = task.bias;
  const float centre = task.centred ? mean(input, task.count) : 0;
  const float factor = 1 / __builtin_sqrtf(mean_square(input, centre, task.count) + task.epsilon);
  for_vectors(task.count, [=](int at, int lanes) {
    const Floats scaled = (load_first(input + at, lanes) - centre) * factor * load_first(weight + at, lanes);
    store_first(result + at, bias == nullptr ? scaled : scaled + load_first(bias + at, lanes), lanes);
  });
}

template <size_t... Lane>
Floats each_twice(Floats values, std::index_sequence<Lane...> /*lanes*/) {
  return __builtin_shufflevector(values, values, (Lane / 2)...);
}

void rotate(bool adjacent, const float* angles, int pairs, const float* input, float* result) {
  if (!adjacent) {
    return for_vectors(pairs, [=](int at, int lanes) {
      const Floats cosine = load_first(angles + at, lanes);
      const Floats sine = load_first(angles + pairs + at, lanes);
      const Floats first = load_first(input + at, lanes);
      const Floats second = load_first(input + pairs + at, lanes);
      store_first(result + at, first * cosine - second * sine, lanes);
      store_first(result + pairs + at, second * cosine + first * sine, lanes);
    });
  }
  for_vectors(2 * pairs, [=](int at, int lanes) {
    const auto per_channel = [=](const float* per_pair) {
      return each_twice(load_first(per_pair + at / 2, lanes / 2), std::make_index_sequence<kLanes>());
    };
    const Floats x = load_first(input + at, lanes);
    const Floats straight = x * per_channel(angles);
    const Floats crossed = exchange_lanes<1>(x) * per_channel(angles + pairs);
    store_first(result + at, (lane_numbers() & 1) == 0 ? straight - crossed : straight + crossed, lanes);
  });
}

// Fills in the sums of the slice's first `count` quants.
void sum_quants(ActivationSlice& slice, int count) {
  using Halves = int16_t __attribute__((vector_size(sizeof(Words))));
  for (int at = 0; at < count; at += sizeof(Words)) {
    const auto quants = load<Words>(slice.quants + at);
    const Halves pairs = (Halves(quants << 8) >> 8) + (Halves(quants) >> 8);
    const Ints by16 = across_lanes<2>(add_pair_products(Ints{}, Ints(pairs), broadcast(0x00010001)), kPlus);
#pragma GCC unroll 4
    for (int lane = 0; lane < kLanes; lane += 4) {
      slice.sums16[at / 16 + lane / 4] = static_cast<int16_t>(by16[lane]);
      slice.offsets16[at / 16 + lane / 4] = -128 * by16[lane];
    }
  }
  for (int group = 0; group < count / 32; ++group) {
    slice.sums32[group] = static_cast<int16_t>(slice.sums16[2 * group] + slice.sums16[2 * group + 1]);
    slice.offsets32[group] = -128 * slice.sums32[group];
  }
}

template <int Span>
void round_slice(const float* input, int count, ActivationSlice& slice) {
  for (int start = 0; start < count; start += Span) {
    Ints bits{};
#pragma GCC unroll 4
    for (int at = start; at < start + Span; at += kLanes) bits = kGreater(bits, load<Ints>(input + at) & 0x7fffffff);
    const float magnitude = Floats(across_lanes(bits, kGreater))[0];
    const float inverse = magnitude > kLeastMagnitude ? 127 / magnitude : 0;
#pragma GCC unroll 4
    for (int at = start; at < start + Span; at += kLanes) {
      store_low_bytes(slice.quants + at, Words(load<Floats>(input + at) * inverse + kRoundingBias));
    }
    for (int at = start; at < start + Span; at += 32) slice.scales[at / 32] = magnitude / 127;
  }
  sum_quants(slice, count);
}

void encode(TensorType type, const float* input, int count, std::byte* result) {
  int at = 0;
  if (type == TensorType::kF16) {
    for (; at + kLanes <= count; at += kLanes) store_f16(result + 2 * at, load<Floats>(input + at));
  }
  if (at < count) quantize_for_cache(type, {input + at, static_cast<size_t>(count - at)}, result + 2 * at);
}

}  // namespace

void round_activations(const float* input, int count, int span, ActivationSlice* slices, size_t slice_stride) {
  for (int start = 0; start < count; start += kSliceColumns) {
    ActivationSlice& slice = slices[start / kSliceColumns * slice_stride];
    (span == 32 ? round_slice<32> : round_slice<256>)(input + start, least(count - start, kSliceColumns), slice);
  }
}

RowKernels row_kernels() {
  return {add,         multiply_rows, offset,   scale,  add_scaled,        mean,
          mean_square, norm,          activate, rotate, round_activations, encode};
}

}  // namespace khipu::cpu::KHIPU_ISA
