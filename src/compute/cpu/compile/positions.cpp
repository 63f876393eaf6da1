#include "compute/ops/positions.h"

#include <cmath>

#include "compute/cpu/program.h"

namespace khipu::cpu {

void compile(Program& program, const RopeAngles& op, const Site& site) {
  program.add_row_work(site, [&](int row, int) {
    const size_t pairs = op.frequencies.size();
    for (size_t pair = 0; pair < pairs; ++pair) {
      // The angle is rounded to a float, as it was in training.
      const double angle = static_cast<float>(program.token_of(site, row).position + op.offset) * op.frequencies[pair];
      site.result[row][pair] = static_cast<float>(std::cos(angle)) * op.magnitude;
      site.result[row][pairs + pair] = static_cast<float>(std::sin(angle)) * op.magnitude;
    }
  });
}

void compile(Program& program, const Rope& op, const Site& site) {
  program.add_row_work(site, [&, rotated = site.input_width(1)](int row, int) {
    if (rotated < op.head_width) std::copy_n(site.inputs[0][row], site.width, site.result[row]);
    for (int at = op.first_channel; at < site.width; at += op.head_width) {
      program.row_kernels().rotate(op.pairing == Rope::Pairing::kAdjacent, site.inputs[1][row], rotated / 2,
                                   site.inputs[0][row] + at, site.result[row] + at);
    }
  });
}

void compile(Program& program, const ScaleByPosition& op, const Site& site) {
  program.add_row_work(site, [&](int row, int) {
    const float factor = op.factor_at(program.token_of(site, row).position);
    program.row_kernels().scale(site.inputs[0][row], factor, site.result[row], site.width);
  });
}

}  // namespace khipu::cpu
