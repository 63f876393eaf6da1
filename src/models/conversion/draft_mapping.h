// A checkpoint's layers that draft, which follow the trunk's under the same name.
#pragma once

#include <vector>

#include "models/conversion/conversion.h"

namespace khipu {

// Adds those that the checkpoint holds to block_count, so that they are mapped as any other layer. They are told by a
// module of theirs. Returns the number of the trunk's layers.
int count_draft_layers(const Conversion& model, std::string_view module = "eh_proj");
// What they have beside a layer's usual tensors.
void map_draft_ends(const std::vector<Conversion>& layers, int trunk, const Transform& norm = unchanged);

}  // namespace khipu
