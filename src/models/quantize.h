// A GGUF file, written again with other tensor types.
#pragma once

#include "formats/gguf_writer.h"
#include "models/quantize_mix.h"

namespace khipu {

struct QuantizeOptions {
  MixOptions mix;
  bool allow_requantize = false;  // convert tensors that are quantised already, at the price of two roundings
};

struct Quantization {
  GgufWriter writer;              // it reads the input, which must outlive it
  std::vector<TensorType> types;  // for each of the input's tensors
};

// Reads no weights. Shards become one file.
Quantization plan_quantization(const GgufFile& input, const QuantizeOptions& options);

}  // namespace khipu
