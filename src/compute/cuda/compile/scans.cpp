#include "compute/cuda/program.h"

namespace khipu::cuda {
namespace {

template <class Task>
void add_folding(Program& program, const Site& site, size_t state, const Task& task) {
  program.recurrences().add(program, site, state, [task](Launches& launches, const Recurrence& common, StepSize size) {
    Task own = task;
    own.common = common;
    const Folding& folding = task.folding;
    const int blocks =
        common.channels / folding.group_channels * divide_up(folding.group_channels, Folding::kBlockChannels);
    launches.add(folding.kernel_name(Task::kName), {blocks, size.sequences}, folding.shared_bytes(), own);
  });
}

}  // namespace

void compile(Program& program, const Convolve& op, const Site& site) {
  const ConvolveTask task{.taps = op.taps,
                          .weights = program.scratch().hold(op.weights),
                          .bias = program.scratch().hold(op.bias),
                          .activates = op.activation.has_value(),
                          .activation = op.activation.value_or(Activation::kSilu)};
  program.recurrences().add(
      program, site, op.state, [task](Launches& launches, const Recurrence& common, StepSize size) {
        constexpr int kBlocksPerProcessor = 16;
        ConvolveTask own = task;
        own.common = common;
        Grid grid{divide_up(common.channels, Recurrence::kThreads), size.sequences};
        if (task.taps - 1 <= ConvolveTask::kPieceTokens) {
          grid.z = own.pieces = std::min(divide_up(kBlocksPerProcessor * launches.gpu().processors, grid.x * grid.y),
                                         divide_up(size.rows, ConvolveTask::kPieceTokens));
        }
        launches.add(ConvolveTask::kName, grid, 0, own);
      });
}

void compile(Program& program, const SelectiveScan& op, const Site& site) {
  add_folding(program, site, op.state,
              ScanTask{.folding = {op.group_channels(), op.state_width},
                       .head_width = op.head_width,
                       .group_strips = op.group_strips(),
                       .decay = program.scratch().hold(op.decay),
                       .decay_by_state = std::ssize(op.decay) > op.heads,
                       .skip = program.scratch().hold(op.skip)});
}

void compile(Program& program, const DeltaRule& op, const Site& site) {
  const bool decay_per_channel = site.input_width(3) > op.value_heads;
  add_folding(program, site, op.state,
              DeltaTask{.folding = {op.value_width, op.key_width, decay_per_channel ? 3 : 2}, .op = op});
}

}  // namespace khipu::cuda
