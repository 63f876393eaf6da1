// How the next token is chosen. Names, meanings and defaults are llama.cpp's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace khipu {

class Metadata;

enum class SamplerStage { kPenalties, kDry, kTopNSigma, kTopK, kTypical, kTopP, kMinP, kXtc, kTemperature, kInfill };

// "top_k;temperature", and "kt".
std::vector<SamplerStage> parse_stage_names(std::string_view names);
std::vector<SamplerStage> parse_stage_letters(std::string_view letters);
std::string_view stage_name(SamplerStage stage);

struct LogitBias {
  Token token = 0;
  float bias = 0;  // minus infinity bans the token
};

struct SamplingOptions {
  std::optional<uint32_t> seed;  // none: a random one
  std::vector<LogitBias> logit_bias;
  bool ignore_eos = false;  // bans every token that ends a reply
  std::vector<SamplerStage> stages = parse_stage_letters("edskypmxt");

  int repeat_last_n = 64;  // -1: the whole context
  float repeat_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;

  float dry_multiplier = 0;
  float dry_base = 1.75F;
  int dry_allowed_length = 2;
  int dry_penalty_last_n = -1;
  std::vector<std::string> dry_sequence_breakers = {"\n", ":", "\"", "*"};

  float top_n_sigma = -1;
  int top_k = 40;
  float typical_p = 1;
  float top_p = 0.95F;
  float min_p = 0.05F;
  float xtc_probability = 0;
  float xtc_threshold = 0.1F;

  float temperature = 0.8F;  // 0 or less is greedy
  float dynatemp_range = 0;
  float dynatemp_exponent = 1;

  int mirostat = 0;  // version 1 or 2 replaces all stages but the temperature
  float mirostat_tau = 5;
  float mirostat_eta = 0.1F;
};

// The defaults above, changed by the file's `general.sampling.*` and `tokenizer.ggml.suppress_tokens`.
SamplingOptions model_sampling_defaults(const Metadata& metadata);

}  // namespace khipu
