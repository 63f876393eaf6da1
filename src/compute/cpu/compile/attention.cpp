#include "compute/cpu/program.h"

namespace khipu::cpu {

void compile(Program& program, const Store& op, const Site& site) {
  program.add_row_work(site, [&](int row, int thread) {
    program.attention().store(program.track(op.track), program.step(), row,
                              {site.inputs.front()[row], site.inputs.back()[row]}, thread);
  });
}

void compile(Program& program, const Attend& op, const Site& site) {
  program.add_job(site, [&] {
    const Track& track = program.track(op.track);
    program.attention().attend({.op = &op,
                                .track = &track,
                                .heads = site.width / track.value_width,
                                .step = &program.step(),
                                .tokens = program.tokens_of(site),
                                .queries = site.inputs[0],
                                .result = site.result});
  });
}

}  // namespace khipu::cpu
