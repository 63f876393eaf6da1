// The checkpoints of decoders that score texts.
#pragma once

#include <string_view>

#include "models/conversion/conversion.h"

namespace khipu {

// Gives a decoder the classifier that it was saved with, or makes one from its output head if it is known to answer
// "yes" or "no". Follows the family's mapping and the tokenizer's import. `name` is the checkpoint's.
void map_decoder_classifier(const Conversion& model, const Metadata& written, std::string_view name);

}  // namespace khipu
