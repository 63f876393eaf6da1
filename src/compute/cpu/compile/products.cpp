#include "compute/ops/products.h"

#include "compute/cpu/program.h"

namespace khipu::cpu {

void compile(Program& program, const Linear& op, const Site& site) {
  program.add_product(site, {.factor = program.factor(op.weight, op.bias)});
}

void compile(Program& program, const GatedLinear& op, const Site& site) {
  program.add_product(site, {.factor = program.factor(op.gate.weight, op.gate.bias),
                             .up = program.factor(op.up.weight, op.up.bias),
                             .activation = op.activation,
                             .limit = op.limit});
}

// Each head is a product of its own, on a band of the rows. Its tokens are rounded apart from the other heads'.
void compile(Program& program, const HeadLinear& op, const Site& site) {
  const int heads = static_cast<int>(op.heads.size());
  const size_t inputs = op.heads.front().columns;
  Roundings roundings;
  std::vector<Product> products;
  for (const Matrix& head : op.heads) {
    roundings.include(head.type);
    products.push_back({.factor = program.factor(head)});
  }
  program.multiplier().expect(roundings, static_cast<size_t>(heads) * program.most_rows(site), inputs);
  program.multiplier().expect_narrowed(products.front().narrowed_width() * heads * program.most_rows(site));
  program.add_job(site, [&program, &site, heads, inputs, roundings, products]() mutable {
    const auto tokens = static_cast<int>(program.tokens_of(site).size());
    for (int head = 0; head < heads; ++head) {
      products[head].input = {site.inputs[0].data + head * inputs, site.inputs[0].stride};
      products[head].result = {site.result.data + head * (site.width / heads), site.result.stride};
      products[head].first_rounded = head * tokens;
      products[head].tokens = tokens;
      products[head].adapter_scales = program.adapter_scales(site);
    }
    program.workers().for_rows(heads * tokens, [&](int row, int) {
      const float* input = products[row / tokens].input[row % tokens];
      program.multiplier().round_row(roundings, {input, inputs}, row, heads * tokens);
    });
    program.multiplier().run(products, heads * tokens);
  });
}

}  // namespace khipu::cpu
