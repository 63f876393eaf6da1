// These are jobs, as they read rows that other tokens of the step store.
#include "compute/ops/history.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "compute/cpu/head_row.h"
#include "compute/cpu/program.h"
#include "formats/blocks.h"

namespace khipu::cpu {
namespace {

const std::byte* stored_row(const Program& program, const Track& track, int sequence, int token) {
  return program.step().pages_of(sequence, track.table)[token / kPageRows] + HeadRow(track, 0, token).key_offset();
}

// The group that one token ends.
class Group {
 public:
  Group(const Program& program, const Pool& op, const StepToken& last, int width)
      : program_(program), kernels_(program.row_kernels()), op_(op), last_(last), width_(width) {}

  // `scratch` has four rows.
  void pool(FloatRows scratch, float* result) const {
    float* values = scratch[0];
    float* weights = scratch[1];
    float* less_maximum = scratch[2];
    float* totals = scratch[3];
    const int first = std::max(last_.row + 1 - op_.group * (op_.overlaps ? 2 : 1), 0);
    std::fill_n(less_maximum, width_, INFINITY);
    for (int token = first; token <= last_.row; ++token) {
      read_gates(token, weights);
      for (int at = 0; at < width_; ++at) less_maximum[at] = std::min(less_maximum[at], -weights[at]);
    }
    std::fill_n(totals, width_, 0.0F);
    std::fill_n(result, width_, 0.0F);
    for (int token = first; token <= last_.row; ++token) {
      read_gates(token, weights);
      kernels_.add(weights, less_maximum, weights, width_);
      kernels_.activate(Activation::kExp, weights, nullptr, weights, width_);
      kernels_.add(totals, weights, totals, width_);
      read(token, 0, values);
      kernels_.multiply(values, weights, values, width_);
      kernels_.add(result, values, result, width_);
    }
    for (int at = 0; at < width_; ++at) result[at] /= totals[at];
  }

 private:
  int gate_count() const { return op_.overlaps ? 2 * width_ : width_; }
  int half_of(int token) const { return op_.overlaps && last_.row - token < op_.group ? width_ : 0; }

  void read(int token, int first_channel, float* result) const {
    const std::byte* row = stored_row(program_, program_.track(op_.track), last_.sequence, token);
    std::memcpy(result, row + (first_channel + half_of(token)) * sizeof(float), width_ * sizeof(float));
  }

  void read_gates(int token, float* gates) const {
    op_.gated ? read(token, gate_count(), gates) : void(std::fill_n(gates, width_, 0.0F));
    if (op_.biases.empty()) return;
    kernels_.add(gates, &op_.biases[token % op_.group * gate_count() + half_of(token)], gates, width_);
  }

  const Program& program_;
  const RowKernels& kernels_;
  const Pool& op_;
  const StepToken& last_;
  int width_;
};

}  // namespace

void compile(Program& program, const Pool& op, const Site& site) {
  const FloatRows& scratch = program.temporary(0, size_t{4} * program.workers().threads(), site.width);
  program.add_job(site, [&] {
    program.workers().for_rows(static_cast<int>(program.tokens_of(site).size()), [&](int row, int thread) {
      const StepToken& token = program.token_of(site, row);
      if ((token.row + 1) % op.group == 0) {
        Group(program, op, token, site.width).pool({scratch[4 * thread], scratch.stride}, site.result[row]);
      } else {
        std::fill_n(site.result[row], site.width, 0.0F);
      }
    });
  });
}

void compile(Program& program, const Recall& op, const Site& site) {
  program.add_job(site, [&, &track = program.track(op.track)] {
    program.workers().for_rows(static_cast<int>(program.tokens_of(site).size()), [&](int row, int) {
      const StepToken& token = program.token_of(site, row);
      const std::span<float> result(site.result[row], site.width);
      if (token.row == 0) {
        std::ranges::fill(result, 0.0F);
      } else {
        dequantize(track.key_type, stored_row(program, track, token.sequence, token.row - 1), result);
      }
    });
  });
}

}  // namespace khipu::cpu
