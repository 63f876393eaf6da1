// The sampler's numbers, by llama-server's names, with the values that each may have.
#pragma once

#include <algorithm>
#include <cstdint>

#include "engine/sampling_options.h"

namespace khipu {

template <class T>
struct SamplingNumber {
  static constexpr double kLarge = std::is_integral_v<T> ? INT32_MAX : 1e9;

  const char* name;
  T SamplingOptions::*field;
  double lowest = -kLarge, highest = kLarge;
};

inline constexpr SamplingNumber<float> kSamplingReals[] = {
    {"temperature", &SamplingOptions::temperature},
    {"dynatemp_range", &SamplingOptions::dynatemp_range, 0},
    {"dynatemp_exponent", &SamplingOptions::dynatemp_exponent, 0},
    {"top_p", &SamplingOptions::top_p, 0, 1},
    {"min_p", &SamplingOptions::min_p, 0, 1},
    {"typical_p", &SamplingOptions::typical_p, 0, 1},
    {"top_n_sigma", &SamplingOptions::top_n_sigma, -1},
    {"xtc_probability", &SamplingOptions::xtc_probability, 0, 1},
    {"xtc_threshold", &SamplingOptions::xtc_threshold, 0, 1},
    {"repeat_penalty", &SamplingOptions::repeat_penalty, 1e-10},
    {"presence_penalty", &SamplingOptions::presence_penalty},
    {"frequency_penalty", &SamplingOptions::frequency_penalty},
    {"dry_multiplier", &SamplingOptions::dry_multiplier, 0},
    {"dry_base", &SamplingOptions::dry_base, 0},
    {"mirostat_tau", &SamplingOptions::mirostat_tau, 0},
    {"mirostat_eta", &SamplingOptions::mirostat_eta, 0},
};

inline constexpr SamplingNumber<int> kSamplingCounts[] = {
    {"top_k", &SamplingOptions::top_k, -1},
    {"repeat_last_n", &SamplingOptions::repeat_last_n, -1},
    {"dry_allowed_length", &SamplingOptions::dry_allowed_length, 0},
    {"dry_penalty_last_n", &SamplingOptions::dry_penalty_last_n, -1},
    {"mirostat", &SamplingOptions::mirostat, 0, 2},
};

inline const SamplingNumber<float>& sampling_number(float SamplingOptions::*field) {
  return *std::ranges::find(kSamplingReals, field, &SamplingNumber<float>::field);
}

inline const SamplingNumber<int>& sampling_number(int SamplingOptions::*field) {
  return *std::ranges::find(kSamplingCounts, field, &SamplingNumber<int>::field);
}

}  // namespace khipu
