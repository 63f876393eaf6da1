#include "models/quantize_mix.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/log.h"

namespace khipu {
namespace {

struct FileTraits {
  FileType file_type;
  std::string_view name;
  TensorType main_type;
};

constexpr FileTraits kFileTypes[] = {
    {FileType::kQ8_0, "Q8_0", TensorType::kQ8_0},     {FileType::kQ6_K, "Q6_K", TensorType::kQ6_K},
    {FileType::kQ5_K_M, "Q5_K_M", TensorType::kQ5_K}, {FileType::kQ4_K_M, "Q4_K_M", TensorType::kQ4_K},
    {FileType::kQ4_0, "Q4_0", TensorType::kQ4_0},     {FileType::kIQ4_XS, "IQ4_XS", TensorType::kIQ4_XS},
    {FileType::kF16, "F16", TensorType::kF16},        {FileType::kBF16, "BF16", TensorType::kBF16},
    {FileType::kF32, "F32", TensorType::kF32},
};

const FileTraits& file_traits(FileType type) { return *std::ranges::find(kFileTypes, type, &FileTraits::file_type); }

// Parts of the names of matrices that are small, sensitive, or not read by a matrix product.
constexpr std::string_view kKeptNames[] = {"_norm.weight",
                                           "ffn_gate_inp.weight",
                                           "ffn_gate_tid2eid",
                                           "position_embd",
                                           "token_types",
                                           "attn_rel_b",
                                           "ssm_conv1d",
                                           "shortconv.conv",
                                           "per_layer_model_proj",
                                           "altup",
                                           "laurel",
                                           "indexer.k_proj",
                                           "indexer.q_proj",
                                           ".patch_embd",
                                           ".patch_merger",
                                           "time_mix_first",
                                           "time_mix_lerp_fused",
                                           "time_mix_decay_w",
                                           "time_mix_w",
                                           "time_mix_a",
                                           "time_mix_v0",
                                           "time_mix_v1",
                                           "time_mix_v2",
                                           "time_mix_g1",
                                           "time_mix_g2",
                                           "hc_",
                                           "_compressor_ape",
                                           "indexer.proj",
                                           "engram_gate",
                                           "ple_conv1d"};

bool contains(std::string_view name, std::string_view part) { return name.find(part) != std::string_view::npos; }

bool is_converted(const OutputTensor& tensor) {
  const bool is_matrix = tensor.shape.size() >= 2 && std::any_of(tensor.shape.begin() + 1, tensor.shape.end(),
                                                                 [](int64_t size) { return size > 1; });
  return is_matrix && tensor.name.ends_with("weight") &&
         std::ranges::none_of(kKeptNames, [&](std::string_view part) { return contains(tensor.name, part); });
}

bool makes_values(std::string_view name) {
  return name.ends_with("attn_v.weight") || name.ends_with("attn_qkv.weight") || name.ends_with("attn_kv_b.weight");
}

// 0 for a tensor outside the layers.
int64_t layer_of(std::string_view name) {
  uint32_t layer = 0;
  if (const size_t at = name.find("blk."); at != std::string_view::npos) {
    std::from_chars(name.data() + at + 4, name.data() + name.size(), layer);
  }
  return layer;
}

// The first and last eighths, and every third in between: about half.
bool is_favoured(int64_t index, int64_t count) {
  return index < count / 8 || index >= 7 * count / 8 || (index - count / 8) % 3 == 2;
}

// The nearest type with at least as many bits whose blocks divide the row.
TensorType fitted(TensorType type, int64_t columns) {
  using enum TensorType;
  if (columns % traits(type).block_values == 0) return type;
  if (columns % 32 != 0) return kF16;
  return type == kIQ4_XS ? kIQ4_NL : type == kQ4_K ? kQ5_0 : type == kQ5_K ? kQ5_1 : kQ8_0;
}

class Mix {
 public:
  Mix(const MixOptions& options, const Metadata& metadata, std::span<const OutputTensor> tensors) : options_(options) {
    const std::string prefix = metadata.get_or<std::string>("general.architecture", "") + ".";
    // Of the first layer, where the key has a value for each.
    const auto count = [&](const std::string& name, uint32_t fallback) {
      const MetadataValue* value = metadata.value(prefix + name);
      if (value == nullptr || value->size() == 0) return fallback;
      return value->is_array() ? metadata.get_array<uint32_t>(prefix + name)[0] : metadata.get<uint32_t>(prefix + name);
    };
    const uint32_t heads = count("attention.head_count", 0);
    const uint32_t key_heads = count("attention.head_count_kv", heads);
    heads_per_key_ = key_heads == 0 ? 0 : heads / key_heads;
    layers_ = count("block_count", 0);
    eight_experts_ = count("expert_count", 0) == 8;
    for (const OutputTensor& tensor : tensors) {
      if (tensor.name == "output.weight") tied_ = false;
      if (makes_values(tensor.name)) value_layers_.push_back(layer_of(tensor.name));
    }
    std::ranges::sort(value_layers_);
  }

  TensorType wanted(const std::string& name) const {
    const bool embeds = name == "token_embd.weight" || name == "per_layer_token_embd.weight";
    const bool outputs = name == "output.weight" || (embeds && tied_);
    if (embeds && options_.token_embedding_type) return *options_.token_embedding_type;
    if (outputs && options_.output_type) return *options_.output_type;
    if (options_.pure || !traits(main_).quantised() || main_ == TensorType::kQ8_0) return main_;
    if (outputs) return TensorType::kQ6_K;
    // Beside eight experts, attention is a small part of the file.
    if (eight_experts_ && (makes_values(name) || name.ends_with("attn_k.weight"))) return TensorType::kQ8_0;
    if (eight_experts_ && name.ends_with("attn_output.weight") && can_rise_to_q5_k()) return TensorType::kQ5_K;
    if (makes_values(name)) return for_values(layer_of(name));
    return contains(name, "ffn_down") ? for_down(layer_of(name)) : main_;
  }

 private:
  bool is_medium() const { return main_ == TensorType::kQ4_K || main_ == TensorType::kQ5_K; }
  bool can_rise_to_q5_k() const { return main_ == TensorType::kQ4_K || main_ == TensorType::kIQ4_XS; }

  TensorType for_values(int64_t layer) const {
    // Layers without attention are not counted.
    const int64_t index = std::ranges::lower_bound(value_layers_, layer) - value_layers_.begin();
    if (is_medium() && is_favoured(index, std::ssize(value_layers_))) return TensorType::kQ6_K;
    const bool is_70b = layers_ == 80 && heads_per_key_ > 1;
    const bool cheap_to_raise = main_ == TensorType::kIQ4_XS ? heads_per_key_ >= 4 : is_70b;
    return can_rise_to_q5_k() && cheap_to_raise ? TensorType::kQ5_K : main_;
  }

  TensorType for_down(int64_t layer) const {
    if (is_medium() && is_favoured(layer, layers_)) return TensorType::kQ6_K;
    return main_ == TensorType::kIQ4_XS && layer < layers_ / 8 ? TensorType::kQ5_K : main_;
  }

  const MixOptions& options_;
  const TensorType main_ = file_traits(options_.file_type).main_type;
  int64_t layers_ = 0;
  uint32_t heads_per_key_ = 0;
  bool eight_experts_ = false;
  bool tied_ = true;
  std::vector<int64_t> value_layers_;
};

}  // namespace

FileType parse_file_type(std::string_view name) {
  const auto same_letter = [](unsigned char given, char known) { return std::toupper(given) == known; };
  for (const FileTraits& known : kFileTypes) {
    if (std::ranges::equal(name, known.name, same_letter) || parse_tensor_type(name) == known.main_type ||
        name == std::to_string(static_cast<uint32_t>(known.file_type))) {
      return known.file_type;
    }
  }
  fail("khipu cannot write the type \"{}\". Choose from {}", name, file_type_choices());
}

std::string_view file_type_name(FileType type) { return file_traits(type).name; }

std::string file_type_choices() {
  std::string choices;
  for (const FileTraits& known : kFileTypes) choices.append(choices.empty() ? "" : ", ").append(known.name);
  return choices;
}

void apply_mix(const MixOptions& options, Metadata& metadata, std::span<OutputTensor> tensors) {
  const Mix mix(options, metadata, tensors);
  int widened = 0;
  for (OutputTensor& tensor : tensors) {
    if (!is_converted(tensor)) continue;
    const TensorType wanted = mix.wanted(tensor.name);
    tensor.type = fitted(wanted, tensor.shape[0]);
    widened += tensor.type == wanted ? 0 : 1;
  }
  if (widened > 0) {
    log_info("{} tensors get a larger type than {} calls for, because their rows are not whole blocks", widened,
             file_type_name(options.file_type));
  }
  metadata.set("general.quantization_version", uint32_t{2});
  metadata.set("general.file_type", static_cast<uint32_t>(options.file_type));
}

}  // namespace khipu
