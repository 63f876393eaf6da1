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
    Attention::Job job{.op = &op,
                       .track = &track,
                       .heads = site.width / track.value_width,
                       .step = &program.step(),
                       .tokens = program.tokens_of(site),
                       .queries = site.inputs[0],
                       .result = site.result};
    if (op.gathering && op.gathering->recent_track) job.recent_track = &program.track(*op.gathering->recent_track);
    if (op.gathering && site.inputs.size() > 1) {
      job.lists = site.inputs[1];
      job.list_length = site.input_width(1) / op.gathering->lists;
    }
    program.attention().attend(job);
  });
}

}  // namespace khipu::cpu
