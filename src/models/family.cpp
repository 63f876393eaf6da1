#include "models/family.h"

#include <fmt/format.h>

#include "models/settings.h"

// A line for each family: the function in families/ that returns it.
#define KHIPU_FAMILIES(FAMILY)    \
  FAMILY(bert_family)             \
  FAMILY(bloom_family)            \
  FAMILY(deepseek2_family)        \
  FAMILY(deepseek32_family)       \
  FAMILY(deepseek41_family)       \
  FAMILY(deepseek4_family)        \
  FAMILY(dots3note_family)        \
  FAMILY(dream_family)            \
  FAMILY(falcon_h1_family)        \
  FAMILY(gemma2_family)           \
  FAMILY(gemma3_family)           \
  FAMILY(gemma3n_family)          \
  FAMILY(gemma4_assistant_family) \
  FAMILY(gemma4_family)           \
  FAMILY(gemma_encoder_family)    \
  FAMILY(glm4moe_family)          \
  FAMILY(glm5_next_family)        \
  FAMILY(glm_dsa_family)          \
  FAMILY(gpt2_family)             \
  FAMILY(gpt_oss_family)          \
  FAMILY(granite_family)          \
  FAMILY(granitehybrid_family)    \
  FAMILY(granitemoe_family)       \
  FAMILY(hunyuan_dense_family)    \
  FAMILY(kimi_linear_family)      \
  FAMILY(lfm2_family)             \
  FAMILY(lfm2moe_family)          \
  FAMILY(llada_family)            \
  FAMILY(llama4_family)           \
  FAMILY(llama_family)            \
  FAMILY(mamba2_family)           \
  FAMILY(mamba_family)            \
  FAMILY(minimax_m3_family)       \
  FAMILY(mistral3_family)         \
  FAMILY(modern_bert_family)      \
  FAMILY(nemotron_h_family)       \
  FAMILY(nemotron_h_moe_family)   \
  FAMILY(nomic_bert_family)       \
  FAMILY(phi3_family)             \
  FAMILY(qwen2_family)            \
  FAMILY(qwen35_family)           \
  FAMILY(qwen35moe_family)        \
  FAMILY(qwen3_family)            \
  FAMILY(qwen3moe_family)         \
  FAMILY(qwen3next_family)        \
  FAMILY(qwen3vl_family)          \
  FAMILY(qwen3vlmoe_family)       \
  FAMILY(qwen4exp_family)         \
  FAMILY(seed_oss_family)         \
  FAMILY(smallthinker_family)     \
  FAMILY(smollm3_family)          \
  FAMILY(t5_family)               \
  FAMILY(t5encoder_family)

#define KHIPU_DECLARE(function) Family function();
#define KHIPU_CALL(function) function(),

namespace khipu {

KHIPU_FAMILIES(KHIPU_DECLARE)

const std::vector<Family>& families() {
  static const std::vector<Family> all = {KHIPU_FAMILIES(KHIPU_CALL)};
  return all;
}

const Family& family_of(const Metadata& metadata) {
  const Settings keys(metadata, "");
  const std::string architecture = keys.text("general.architecture");
  std::string known;
  for (const Family& family : families()) {
    if (family.architecture == architecture) return family;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family.architecture);
  }
  keys.fail_unsupported("general.architecture", "Choose a model of one of these: " + known);
}

}  // namespace khipu
