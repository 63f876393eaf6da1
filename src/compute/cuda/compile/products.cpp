#include "compute/ops/products.h"

#include "compute/cuda/program.h"

namespace khipu::cuda {

void compile(Program& program, const Linear& op, const Site& site) {
  program.add_product(site, {op.weight, &op.bias}, site.result);
}

void compile(Program& program, const GatedLinear& op, const Site& site) {
  if (const Gating gating = joint_gating(program, op.gate, op.up, Gating::of(op.activation, op.limit)); gating.applies)
    return program.add_product(site, {op.gate.weight, &op.gate.bias, &op.up}, site.result, gating);
  const FloatRows gates = program.temporary_rows(Temporary::kFirst, program.most_rows(site), site.width);
  program.add_product(site, {op.gate.weight, &op.gate.bias}, gates);
  program.add_product(site, {op.up.weight, &op.up.bias}, site.result);
  program.add_row_work(site, ActivateWork{op.activation, gates, site.result, site.result, site.width, op.limit});
}

// Each head is a product of its own, on a band of the rows.
void compile(Program& program, const HeadLinear& op, const Site& site) {
  const Matrix& first = op.heads.front();
  const RoundWork rounding =
      program.rounding(site, site.inputs[0], program.most_rows(site), first.columns, static_cast<int>(op.heads.size()));
  std::vector<Product> products;
  for (const Matrix& matrix : op.heads) {
    const auto head = static_cast<int>(products.size());
    const RoundedRows rounded = rounding.result.from_row(head * rounding.part_rows);
    products.push_back(
        {{{matrix}},
         {rounded, site.inputs[0].from_column(head * first.columns), site.result.from_column(head * first.rows)}});
  }
  if (!std::ranges::all_of(products, &Product::reads_floats)) program.add_row_work(site, rounding);
  program.add_job(site, [count = program.tables().count(site.node->rows),
                         all = ProductLaunches(program, products, site.node->rows, program.most_rows(site))](
                            Launches& launches, StepSize size) { all.add_to(launches, count, size.rows); });
}

}  // namespace khipu::cuda
