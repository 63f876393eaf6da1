#include "compute/ops/streams.h"

#include <algorithm>

#include "compute/cpu/program.h"
#include "compute/cpu/twins/twins.h"

namespace khipu::cpu {
namespace {

// A few hundred operations for a token, so all kernel sets share it.
void balance(const Sinkhorn& op, const float* logits, float* weights) {
  const int size = op.streams;
  for (int from = 0; from < size; ++from, logits += size) {
    const float greatest = *std::max_element(logits, logits + size);
    float total = 0;
    for (int to = 0; to < size; ++to) total += weights[to * size + from] = twins::exponential(logits[to] - greatest);
    for (int to = 0; to < size; ++to) weights[to * size + from] = weights[to * size + from] / total + op.epsilon;
  }
  const auto divide_by_sums = [&](int between_lines, int along_line) {
    for (int line = 0; line < size; ++line) {
      float* values = weights + line * between_lines;
      float total = 0;
      for (int index = 0; index < size; ++index) total += values[index * along_line];
      for (int index = 0; index < size; ++index) values[index * along_line] /= total + op.epsilon;
    }
  };
  for (int iteration = 0; iteration < op.iterations; ++iteration) {
    if (iteration > 0) divide_by_sums(1, size);
    divide_by_sums(size, 1);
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
