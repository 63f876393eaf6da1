// Checkpoints' matrices of 4-bit floats, with a power of two for each 32.
#pragma once

#include "models/conversion/rows.h"

namespace khipu {

// From a stack of matrices whose rows are in `blocks` of 16 bytes, each with a byte in `scales`: row `part` of every
// `parts`. The result can be written as GGUF's MXFP4 without any loss.
TensorRows mxfp4_rows(const CheckpointTensor& blocks, const CheckpointTensor& scales, int part, int parts);
// The same for one matrix, whose rows of `codes` are not cut into blocks.
TensorRows mxfp4_matrix(const CheckpointTensor& codes, const CheckpointTensor& scales);

}  // namespace khipu
