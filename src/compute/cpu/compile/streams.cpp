#include "compute/ops/streams.h"

#include <algorithm>

#include "compute/cpu/program.h"
#include "compute/scalar_math.h"

namespace khipu::cpu {
namespace {

// A few hundred operations for a token, so all kernel sets share it.
void balance(const Sinkhorn& op, const float* logits, float* weights) {
  for (int from = 0; from < op.streams; ++from) softmax_of_stream(op, logits, from, weights);
  for (int pass = 1; pass < 2 * op.iterations; ++pass) {
    for (int line = 0; line < op.streams; ++line) divide_by_sum(op, pass, line, weights);
  }
}

}  // namespace

void compile(Program& program, const MixStreams& op, const Site& site) {
  program.add_row_work(site, [&, width = site.input_width(0) / op.streams](int row, int) {
    const float share = 1 / static_cast<float>(op.streams);
    std::fill_n(site.result[row], site.width, 0.0F);
    for (int to = 0; to < site.width / width; ++to) {
      for (int from = 0; from < op.streams; ++from) {
        const float weight = site.inputs.size() > 1 ? site.inputs[1][row][to * op.streams + from] : share;
        program.row_kernels().add_scaled(site.inputs[0][row] + from * width, weight, site.result[row] + to * width,
                                         width);
      }
    }
  });
}

void compile(Program& program, const Sinkhorn& op, const Site& site) {
  program.add_row_work(site, [&](int row, int) { balance(op, site.inputs[0][row], site.result[row]); });
}

}  // namespace khipu::cpu
