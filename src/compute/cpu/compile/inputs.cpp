#include "compute/ops/inputs.h"

#include "compute/cpu/program.h"
#include "formats/blocks.h"

namespace khipu::cpu {
namespace {

int row_for(const Lookup& op, const StepToken& token) {
  int row = token.embedding == nullptr ? token.id : 0;
  if (op.key == Lookup::Key::kPosition) row = token.position;
  if (op.key == Lookup::Key::kSegment) row = token.segment;
  return row < op.table.rows ? row : 0;
}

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

// The token `back` places before this one. Negative if there is none.
Token token_before(const Step& step, const StepToken& token, int back) {
  const std::span<const Token> earlier = step.sequences[token.sequence].earlier_tokens;
  const int row = token.row - back;
  if (row < 0) return -1;
  return row < std::ssize(earlier) ? earlier[row] : step.sequences[token.sequence].new_tokens[row - earlier.size()];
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
    table.read_row(row_for(op, token), site.result[row], scratch[thread]);
    for (const LowRank& change : changes) {
      const float scale = program.adapter_scales(site)[row][change.adapter] * change.factor;
      if (scale != 0) add_change(program.workers().kernels, change, row_for(op, token), scale, site.result[row]);
    }
    if (op.factor != 1) program.row_kernels().scale(site.result[row], op.factor, site.result[row], site.width);
  });
}

void compile(Program& program, const NgramLookup& op, const Site& site) {
  const Weights& table = program.weights().add(op.table, WeightStore::Use::kLookup);
  const FloatRows scratch = program.workers().allocate_rows(program.workers().threads(), op.table.columns);
  program.add_row_work(site, [&, scratch](int row, int thread) {
    const StepToken& token = program.token_of(site, row);
    if (token.embedding != nullptr) {
      std::fill_n(site.result[row], site.width, 0.0F);
      return;
    }
    const auto class_of = [&](Token id) -> uint64_t { return op.classes.empty() ? id : op.classes[id]; };
    const size_t heads_per_length = op.heads.size() / (op.multipliers.size() - 1);
    uint64_t hash = class_of(token.id) * op.multipliers[0];
    bool ended = false;
    for (size_t back = 1, head = 0; back < op.multipliers.size(); ++back) {
      const Token id = token_before(program.step(), token, static_cast<int>(back));
      // A restored sequence's ids have not been checked against the vocabulary.
      ended |= id < 0 || id == op.boundary || (!op.classes.empty() && id >= std::ssize(op.classes));
      hash ^= (ended ? op.filler_class : class_of(id)) * op.multipliers[back];
      for (; head < back * heads_per_length; ++head) {
        table.read_row(static_cast<int>(op.heads[head].first_row + hash % op.heads[head].rows),
                       site.result[row] + head * op.table.columns, scratch[thread]);
      }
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

}  // namespace khipu::cpu
