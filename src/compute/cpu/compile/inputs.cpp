#include "compute/ops/inputs.h"

#include "compute/cpu/program.h"
#include "compute/token_reads.h"
#include "formats/blocks.h"

namespace khipu::cpu {
namespace {

void add_change(const Kernels& kernels, const LowRank& change, int row, float scale, float* result) {
  float narrowed[LowRank::kMaxRank];
  alignas(64) float sums[kMaxTaskRows];
  dequantize(change.down.type, change.down.row(row), {narrowed, static_cast<size_t>(change.down.columns)});
  for (int first = 0; first < change.up.rows; first += kMaxTaskRows) {
    const Matrix rows = change.up.slice_rows(first, std::min(kMaxTaskRows, change.up.rows - first));
    kernels.multiply({.weights = rows, .tokens = 1, .input = {narrowed}, .sums = sums});
    kernels.rows.add_scaled(sums, scale, result + first, rows.rows);
  }
}

}  // namespace

void compile(Program& program, const Lookup& op, const Site& site) {
  const Weights& table = program.weights().add(op.table, WeightStore::Use::kLookup);
  const FloatRows scratch = program.workers().allocate_rows(program.workers().threads(), site.width);
  std::vector<LowRank> changes;
  if (program.adapters() != nullptr) changes = program.adapters()->changes_of(op.table, /*looked_up=*/true);
  program.add_row_work(site, [&, scratch, changes](int row, int thread) {
    const StepToken& token = program.token_of(site, row);
    if (op.key == Lookup::Key::kInput && token.embedding != nullptr) {
      std::copy_n(token.embedding, site.width, site.result[row]);
      return;
    }
    table.read_row(row_looked_up(op, token), site.result[row], scratch[thread]);
    for (const LowRank& change : changes) {
      const float scale = program.adapter_scales(site)[row][change.adapter] * change.factor;
      if (scale != 0) add_change(program.workers().kernels, change, row_looked_up(op, token), scale, site.result[row]);
    }
    if (op.factor != 1) program.row_kernels().scale(site.result[row], op.factor, site.result[row], site.width);
  });
}

void compile(Program& program, const NgramLookup& op, const Site& site) {
  const Weights& table = program.weights().add(op.table, WeightStore::Use::kLookup);
  const FloatRows scratch = program.workers().allocate_rows(program.workers().threads(), op.table.columns);
  const FloatRows picked = program.workers().allocate_rows(program.workers().threads(), op.heads.size());
  program.add_row_work(site, [&, scratch, picked](int row, int thread) {
    const StepToken& token = program.token_of(site, row);
    if (token.embedding != nullptr) {
      std::fill_n(site.result[row], site.width, 0.0F);
      return;
    }
    int* rows = reinterpret_cast<int*>(picked[thread]);
    rows_looked_up(op, program.step(), token, rows);
    for (size_t head = 0; head < op.heads.size(); ++head) {
      table.read_row(rows[head], site.result[row] + head * op.table.columns, scratch[thread]);
    }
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

void compile(Program& program, const Send& op, const Site& site) {
  program.add_row_work(site,
                       [&](int row, int) { std::copy_n(site.inputs[0][row], site.input_width(0), op.rows[row]); });
}

void compile(Program& program, const Receive& op, const Site& site) {
  program.add_row_work(site, [&](int row, int) { std::copy_n(op.rows[row], site.width, site.result[row]); });
}

}  // namespace khipu::cpu
