#include "models/conversion/encoder_mapping.h"

#include <fmt/core.h>

#include <algorithm>

#include "models/blocks/activations.h"

namespace khipu {

bool is_saved_as(const Conversion& model, std::string_view class_suffix) {
  const Settings& config = model.config();
  if (!config.has("architectures")) return false;
  return std::ranges::any_of(config.array<std::string>("architectures", config.items("architectures")),
                             [&](const std::string& name) { return name.ends_with(class_suffix); });
}

void map_class_scores(const Conversion& model, std::string_view module) {
  model.map({{module, "cls.output"}});
  const Settings names = model.config().section("id2label");
  std::vector<std::string> labels;
  while (names.has(std::to_string(labels.size()))) labels.push_back(names.text(std::to_string(labels.size())));
  // A config leaves out the labels if there are two and they have no names. llama.cpp counts the scores by them.
  if (labels.empty()) labels = {"LABEL_0", "LABEL_1"};
  model.set("classifier.output_labels", labels);
}

void map_activation(const Conversion& model, std::string_view config_key, std::string_view key) {
  if (!model.config().has(config_key)) return;
  named_activation(model.config(), config_key, Activation::kRelu);  // so that a refusal names config.json
  model.set(key, model.config().text(config_key));
}

EncoderSizes encoder_sizes(const Settings& config, const EncoderSizes& usual) {
  return {.layers = config.count_or("num_hidden_layers", usual.layers, kMaxLayers),
          .width = config.count_or("hidden_size", usual.width),
          .feed_forward = config.count_or("intermediate_size", usual.feed_forward),
          .heads = config.count_or("num_attention_heads", usual.heads, kMaxHeads),
          .context = config.count_or("max_position_embeddings", usual.context, kMaxContext),
          .epsilon = config.positive_or("layer_norm_eps", usual.epsilon)};
}

void map_encoder_keys(const Conversion& model, const EncoderSizes& sizes) {
  model.set_count("block_count", sizes.layers);
  model.set_count("context_length", sizes.context);
  model.set_count("embedding_length", sizes.width);
  model.set_count("feed_forward_length", sizes.feed_forward);
  model.set_count("attention.head_count", sizes.heads);
  model.set_count("attention.key_length", model.config().count_or("head_dim", sizes.width / sizes.heads));
  model.set_count("attention.value_length", model.written().count("attention.key_length", kMaxHeadWidth));
  model.set_number("attention.layer_norm_epsilon", sizes.epsilon);
  model.set("attention.causal", false);
}

}  // namespace khipu
