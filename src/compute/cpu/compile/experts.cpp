#include "compute/cpu/experts.h"

#include "compute/cpu/program.h"

namespace khipu::cpu {

void compile(Program& program, const Experts& op, const Site& site) {
  const Experts::Expert& shape = op.experts.front();
  const size_t choices = static_cast<size_t>(program.most_rows(site)) * op.used;
  const ExpertWeights weights(op, program.weights());
  program.multiplier().expect(weights.input_roundings, choices, shape.up.columns);
  program.multiplier().expect(weights.inner_roundings, choices, shape.up.rows);
  ExpertMixer mixer(program.workers(), program.multiplier(),
                    {.outer = program.temporary(0, choices, std::max(shape.up.columns, shape.down.rows)),
                     .inner = program.temporary(1, choices, shape.up.rows)},
                    choices);
  program.add_job(site, [&program, &site, weights, mixer]() mutable {
    mixer.run(
        {&weights, static_cast<int>(program.tokens_of(site).size()), site.inputs[0], site.inputs[1], site.result});
  });
}

}  // namespace khipu::cpu
