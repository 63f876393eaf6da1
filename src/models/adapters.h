// LoRA adapters, from the GGUF files that llama.cpp's convert_lora_to_gguf.py writes.
#pragma once

#include <deque>
#include <memory>

#include "models/scope.h"

namespace khipu {

// After the model has been described. `files` starts with those of the options' adapters. Throws if one does not fit.
std::shared_ptr<const Adapters> read_adapters(const Loading& model, const std::deque<GgufFile>& files);

}  // namespace khipu
