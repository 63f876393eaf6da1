// Decides what of a model runs on which GPU, and how much of each is left for rows and states.
#pragma once

#include "engine/context.h"

namespace khipu {

class Model;

// The model's network, placed as `options.gpus` asks. It logs what was chosen, and warns if there is no GPU. It throws
// if what is asked for does not fit.
Network place_model(const Model& model, const ContextOptions& options);

// The rows of one whole step in windows, which are held beside what their sequences keep.
size_t passing_bytes(const MemoryLayout& layout, int step_tokens);

// Stands for all that decides a placed network's bits. Nothing if it runs on the CPU alone.
std::optional<uint64_t> placement_digest(const Network& network);

}  // namespace khipu
