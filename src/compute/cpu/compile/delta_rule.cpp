#include "compute/cpu/tasks/delta_rule.h"

#include "compute/cpu/program.h"

namespace khipu::cpu {
namespace {

// As many as the widest kernel takes at once.
constexpr int kTaskColumns = 4 * DeltaRule::kStripWidth;

DeltaTask make_task(const DeltaRule& op, const Site& site, const Stretch& sequence, int head, int first_column,
                    int columns) {
  const auto from = [&](FloatRows rows, int channel) {
    return FloatRows{rows[sequence.first_token] + channel, rows.stride};
  };
  const int key_channel = op.key_head_of(head) * op.key_width;
  const int value_channel = head * op.value_width + first_column;
  const int decays = site.input_width(3) / op.value_heads;
  return {.tokens = sequence.tokens,
          .key_width = op.key_width,
          .columns = std::min(columns, op.value_width - first_column),
          .queries = from(site.inputs[0], key_channel),
          .keys = from(site.inputs[1], key_channel),
          .values = from(site.inputs[2], value_channel),
          .log_decays = from(site.inputs[3], head * decays),
          .decay_per_channel = decays > 1,
          .rates = from(site.inputs[4], head),
          .state = sequence.state + head * op.head_floats() + static_cast<size_t>(first_column) * op.key_width,
          .result = from(site.result, value_channel)};
}

}  // namespace

void compile(Program& program, const DeltaRule& op, const Site& site) {
  const FloatRows& scratch = program.temporary(0, program.workers().threads(), op.key_width);
  program.add_recurrence(
      site, op.state, op.state_floats(), [&](const Site& buffers, std::span<const Stretch> sequences) {
        const int heads = static_cast<int>(sequences.size()) * op.value_heads;
        const int columns = program.workers().piece_width(heads, op.value_width, kTaskColumns, DeltaRule::kStripWidth);
        const int per_head = divide_up(op.value_width, columns);
        const int per_sequence = op.value_heads * per_head;
        program.workers().pool.run(heads * per_head, [&](int index, int thread) {
          DeltaTask task = make_task(op, buffers, sequences[index / per_sequence], index % per_sequence / per_head,
                                     index % per_head * columns, columns);
          task.scratch = scratch[thread];
          if (task.tokens > 0) program.workers().kernels.delta_rule(task);
        });
      });
}

}  // namespace khipu::cpu
