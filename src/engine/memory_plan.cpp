#include "engine/memory_plan.h"

#include <algorithm>
#include <cmath>

#include "base/bytes.h"
#include "base/machine.h"
#include "engine/gpu_placement.h"
#include "models/model.h"

namespace khipu {
namespace {

constexpr int kLeastStepTokens = 32;

size_t less(size_t bytes, size_t taken) { return bytes - std::min(bytes, taken); }

// Limits count whole pages, wherever their parts lie. A page keeps at least its least share on a GPU for as long as
// that has room, and a step needs all its pages there.
void add_gpus(std::span<const Devices::GpuUse> uses, MemoryPlan& plan) {
  double pages_on_gpus = INFINITY, share_on_gpus = 0;
  for (size_t index = 0; index < uses.size(); ++index) {
    if (uses[index].greatest_share == 0) continue;
    pages_on_gpus = std::min(pages_on_gpus, plan.network.gpus[index].room / uses[index].greatest_share);
    share_on_gpus += uses[index].least_share;
  }
  if (std::isinf(pages_on_gpus)) return;
  const size_t passing = passing_bytes(plan.network.memory, plan.context.step_tokens);
  plan.running_rows = static_cast<size_t>(std::max(pages_on_gpus - passing, pages_on_gpus / 2));
  const double while_they_fit = share_on_gpus < 1 ? plan.cache / (1 - share_on_gpus) : INFINITY;
  plan.all_rows = static_cast<size_t>(std::min(while_they_fit, plan.cache + share_on_gpus * pages_on_gpus));
}

}  // namespace

size_t buffer_share(size_t limit) { return std::clamp(limit / 8, 2 * kMiB, 512 * kMiB); }

MemoryPlan plan_memory(const Model& model, const ContextOptions& options, const MemoryWishes& wishes) {
  MemoryPlan plan{.limit = wishes.limit / wishes.sharers,
                  .in_use = wishes.in_use,
                  .network = place_model(model, options),
                  .context = options};
  const size_t available = wishes.limit > 0 ? plan.limit : available_memory();
  ContextSize size = Context::measure(plan.network, plan.context);
  while (size.scratch > available / 4 && plan.context.step_tokens / 2 >= kLeastStepTokens) {
    plan.context.step_tokens /= 2;
    size = Context::measure(plan.network, plan.context);
  }
  plan.scratch = size.scratch;
  size_t weight_bytes = model.weight_bytes();
  for (const GgufFile& file : model.attached_files()) weight_bytes += file.file_bytes();
  for (const Devices::GpuUse& use : size.gpus) weight_bytes = less(weight_bytes, use.weights);

  if (wishes.limit == 0) {
    // Half of what the model leaves, and more only for one full context. Mapped weights want their place in memory too.
    plan.context.repack &= size.repacked <= available / 4 * 3;
    const size_t room = less(available, std::min(weight_bytes, available / 4 * 3) + plan.scratch) / wishes.sharers;
    const size_t share = std::max(room / 2, std::min(size.rows + size.rows / 4, room / 10 * 9));
    plan.limit = plan.in_use + (plan.context.repack ? size.repacked : 0) + plan.scratch + share;
    plan.buffers = wishes.buffers ? buffer_share(share) : 0;
  } else {
    plan.buffers = wishes.buffers ? buffer_share(plan.limit) : 0;
    const size_t room = less(plan.limit, plan.in_use + plan.scratch + plan.buffers);
    plan.context.repack &= size.repacked + std::min(2 * size.rows, room / 2) <= room;
  }
  plan.weights = plan.context.repack ? size.repacked : 0;
  plan.mapped_weights = less(weight_bytes, plan.weights);

  const size_t fixed = plan.in_use + plan.weights + plan.scratch + plan.buffers;
  const size_t least = fixed + sequence_bytes(model.network().memory, {}, 3 * kPageRows) + 64 * kKiB;
  if (plan.limit < least) {
    fail("a memory limit of {} is too small: this model needs at least {} beside its mapped weights",
         format_bytes(plan.limit), format_bytes(least));
  }
  plan.all_rows = plan.cache = plan.limit - fixed;
  add_gpus(size.gpus, plan);
  return plan;
}

}  // namespace khipu
