#include "compute/ops/inputs.h"

#include "compute/cpu/program.h"

namespace khipu::cpu {
namespace {

int row_for(const Lookup& op, const StepToken& token) {
  int row = token.embedding == nullptr ? token.id : 0;
  if (op.key == Lookup::Key::kPosition) row = token.position;
  if (op.key == Lookup::Key::kSegment) row = token.segment;
  return row < op.table.rows ? row : 0;
}

}  // namespace

void compile(Program& program, const Lookup& op, const Site& site) {
  const Weights& table = program.weights().add(op.table, WeightStore::Use::kLookup);
  const FloatRows scratch = program.workers().allocate_rows(program.workers().threads(), site.width);
  program.add_row_work(site, [&, scratch](int row, int thread) {
    const StepToken& token = program.token_of(site, row);
    if (op.key == Lookup::Key::kInput && token.embedding != nullptr) {
      std::copy_n(token.embedding, site.width, site.result[row]);
      return;
    }
    table.read_row(row_for(op, token), site.result[row], scratch[thread]);
    if (op.factor != 1) program.row_kernels().scale(site.result[row], op.factor, site.result[row], site.width);
  });
}

void compile(Program& program, const Given& /*op*/, const Site& site) {
  program.add_row_work(
      site, [&](int row, int) { std::copy_n(program.token_of(site, row).embedding, site.width, site.result[row]); });
}

void compile(Program& program, const SelectOutputs& /*op*/, const Site& site) {
  program.add_row_work(site, [&](int row, int) {
    std::copy_n(site.inputs[0][program.step().outputs[row]], site.width, site.result[row]);
  });
}

}  // namespace khipu::cpu
