#include "compute/cpu/experts.h"

#include "compute/cpu/program.h"

namespace khipu::cpu {

void compile(Program& program, const Experts& op, const Site& site) {
  const int input_width = site.input_width(0);
  const int inner_width = op.experts.front().up.weight.rows;
  const size_t choices = static_cast<size_t>(program.most_rows(site)) * op.routing.used;
  ExpertWeights weights(op, [&](const Linear& linear) { return program.factor(linear.weight, linear.bias); });
  program.multiplier().expect_narrowed(
      choices * std::max(weights.inward[0].narrowed_width(), weights.outward[0].narrowed_width()));
  program.multiplier().expect(weights.input_roundings, choices, input_width);
  program.multiplier().expect(weights.inner_roundings, choices, inner_width);
  ExpertMixer mixer(
      program.workers(), program.multiplier(),
      {.outer = program.temporary(0, choices, std::max(input_width, site.width)),
       .inner = program.temporary(1, choices, inner_width),
       .routing = program.temporary(2, program.workers().threads(), routing_scratch_floats(op.experts.size()))},
      choices);
  program.add_job(site, [&program, &site, weights = std::move(weights), mixer = std::move(mixer)]() mutable {
    mixer.run({&weights, &program.step(), program.tokens_of(site), site.inputs[0], site.inputs[1], site.result,
               program.adapter_scales(site)});
  });
}

}  // namespace khipu::cpu
