#include "models/quantize.h"

#include "base/error.h"
#include "formats/blocks.h"
#include "formats/printable.h"

namespace khipu {

Quantization plan_quantization(const GgufFile& input, const QuantizeOptions& options) {
  if (input.tensors().empty()) fail("{} has no tensors to quantise. Name a model's file", input.source());
  std::vector<OutputTensor> outputs;
  for (const GgufTensor& tensor : input.tensors()) {
    outputs.push_back({.name = tensor.name, .shape = tensor.shape, .type = tensor.type, .bytes = tensor.bytes});
    if (tensor.in_mapped_file) outputs.back().mapped_source = tensor.bytes;
  }
  Metadata metadata = input.metadata();
  apply_mix(options.mix, metadata, outputs);

  Quantization plan{GgufWriter(std::move(metadata))};
  for (OutputTensor& output : outputs) {
    const GgufTensor& tensor = input.tensor(output.name);
    if (output.type != tensor.type) {
      const Matrix rows = tensor.matrix();
      if (traits(rows.type).quantised() && !options.allow_requantize) {
        fail(
            "{}: tensor {} is already quantised, as {}. Start from an F16, BF16 or F32 file, or give "
            "--allow-requantize",
            tensor.source, printable(tensor.name), tensor.type_name());
      }
      output.read_row = [rows](int64_t row, std::span<float> values) {
        dequantize(rows.type, rows.row(static_cast<int>(row)), values);
      };
    }
    plan.types.push_back(output.type);
    plan.writer.add(std::move(output));
  }
  return plan;
}

}  // namespace khipu
