// How a model file is read: context length, cache types, RoPE, overridden metadata and adapters.
#pragma once

#include "cli/flags.h"

namespace khipu {

struct ModelOptions;
enum class Pooling;
enum class TensorType : uint32_t;

void add_model_flags(Flags& flags, ModelOptions& options);
void add_pooling_flag(Flags& flags, std::optional<Pooling>& pooling);

// "q8_0".
std::string cache_type_name(TensorType type);

// A value of -ctk or -ctv. The Error lists the choices.
TensorType parse_cache_type(std::string_view name);

}  // namespace khipu
