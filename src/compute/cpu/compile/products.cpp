#include "compute/ops/products.h"

#include "compute/cpu/program.h"

namespace khipu::cpu {
namespace {

const Weights* multiplied(Program& program, const Linear& op) {
  return &program.weights().add(op.weight, WeightStore::Use::kProduct);
}

}  // namespace

void compile(Program& program, const Linear& op, const Site& site) {
  program.add_product(site, {.weights = multiplied(program, op), .bias = op.bias});
}

void compile(Program& program, const GatedLinear& op, const Site& site) {
  program.add_product(site, {.weights = multiplied(program, op.gate),
                             .bias = op.gate.bias,
                             .up = multiplied(program, op.up),
                             .up_bias = op.up.bias,
                             .activation = op.activation});
}

}  // namespace khipu::cpu
