#include "engine/memory_plan.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/machine.h"
#include "models/model.h"

namespace khipu {
namespace {

constexpr int kLeastStepTokens = 32;

size_t less(size_t bytes, size_t taken) { return bytes - std::min(bytes, taken); }

size_t buffer_share(size_t limit) { return std::clamp(limit / 8, 2 * kMiB, 512 * kMiB); }

}  // namespace

MemoryPlan plan_memory(const Model& model, const ContextOptions& options, const MemoryWishes& wishes) {
  MemoryPlan plan{.limit = wishes.limit, .in_use = wishes.in_use, .context = options};
  const size_t available = wishes.limit > 0 ? wishes.limit : available_memory();
  ContextSize size = Context::measure(model.network(), plan.context);
  while (size.scratch > available / 4 && plan.context.step_tokens / 2 >= kLeastStepTokens) {
    plan.context.step_tokens /= 2;
    size = Context::measure(model.network(), plan.context);
  }
  plan.scratch = size.scratch;
  size_t weight_bytes = model.weight_bytes();
  for (const GgufFile& file : model.attached_files()) weight_bytes += file.file_bytes();

  if (wishes.limit == 0) {
    // Half of what the model leaves, and more only for one full context. Mapped weights want their place in memory too.
    plan.context.repack &= size.repacked <= available / 4 * 3;
    const size_t room = less(available, std::min(weight_bytes, available / 4 * 3) + plan.scratch);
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
  plan.cache = plan.limit - fixed;
  return plan;
}

}  // namespace khipu
