// How one limit is shared among copied weights, scratch, buffers and the cache.
#pragma once

#include "engine/context.h"

namespace khipu {

class Model;

struct MemoryWishes {
  size_t limit = 0;      // 0: from the free memory
  size_t in_use = 0;     // what the caller holds already, and wants counted
  bool buffers = false;  // whether the caller needs a share for its input and output
  int sharers = 1;       // engines among which the limit, or the free memory, is divided
};

// Bytes. The parts add up to the limit.
struct MemoryPlan {
  size_t limit = 0;
  size_t in_use = 0;
  size_t weights = 0;  // repacked
  size_t scratch = 0;
  size_t buffers = 0;
  size_t cache = 0;           // rows and states, of running requests too
  size_t mapped_weights = 0;  // beside the limit
  // With GPUs, the cache may hold more than its share of the limit, and running requests less.
  size_t all_rows = 0;
  size_t running_rows = SIZE_MAX;
  Network network;         // as it is placed
  ContextOptions context;  // with smaller steps, or without repacking, if the limit calls for it
};

// Of a limit, for input and output.
size_t buffer_share(size_t limit);

// Throws if the limit leaves no room for a short request.
MemoryPlan plan_memory(const Model& model, const ContextOptions& options, const MemoryWishes& wishes);

}  // namespace khipu
