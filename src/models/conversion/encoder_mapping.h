// The mappings that encoders share.
#pragma once

#include <string_view>

#include "models/conversion/conversion.h"

namespace khipu {

// Whether the checkpoint was saved from a class of transformers whose name ends so.
bool is_saved_as(const Conversion& model, std::string_view class_suffix);

inline bool is_classifier(const Conversion& model) { return is_saved_as(model, "ForSequenceClassification"); }

// A classifier's last layer, and the names of its scores.
void map_class_scores(const Conversion& model, std::string_view module);

// Copies the name of an activation, if the config has one.
void map_activation(const Conversion& model, std::string_view config_key, std::string_view key = "hidden_activation");

struct EncoderSizes {
  int layers = 0;
  int width = 0;
  int feed_forward = 0;
  int heads = 0;
  int context = 0;
  double epsilon = 0;  // of LayerNorm
};

// BERT's keys, with `usual` for those that the config leaves out.
EncoderSizes encoder_sizes(const Settings& config, const EncoderSizes& usual);
void map_encoder_keys(const Conversion& model, const EncoderSizes& sizes);

}  // namespace khipu
