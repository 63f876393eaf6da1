#include "compute/cuda/program.h"

namespace khipu::cuda {
namespace {

template <class Task>
void add_recurrence(Program& program, const Site& site, size_t state, const Task& task) {
  program.recurrences().add(program, site, state, [task](Launches& launches, const Recurrence& common, int stretches) {
    Task own = task;
    own.common = common;
    launches.add(Task::kName, {divide_up(common.channels, Task::kBlockChannels), stretches}, 0, own);
  });
}

}  // namespace

void compile(Program& program, const Convolve& op, const Site& site) {
  add_recurrence(program, site, op.state,
                 ConvolveTask{.taps = op.taps,
                              .weights = program.scratch().hold(op.weights),
                              .bias = program.scratch().hold(op.bias),
                              .activates = op.activation.has_value(),
                              .activation = op.activation.value_or(Activation::kSilu)});
}

void compile(Program& program, const SelectiveScan& op, const Site& site) {
  add_recurrence(program, site, op.state,
                 ScanTask{.head_width = op.head_width,
                          .group_channels = op.group_channels(),
                          .group_strips = op.group_strips(),
                          .state_width = op.state_width,
                          .decay = program.scratch().hold(op.decay),
                          .decay_by_state = std::ssize(op.decay) > op.heads,
                          .skip = program.scratch().hold(op.skip)});
}

void compile(Program& program, const DeltaRule& op, const Site& site) {
  add_recurrence(program, site, op.state,
                 DeltaTask{.op = op, .decay_per_channel = site.input_width(3) > op.value_heads});
}

}  // namespace khipu::cuda
