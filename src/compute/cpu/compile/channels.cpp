#include "compute/ops/channels.h"

#include <cmath>

#include "compute/cpu/program.h"

namespace khipu::cpu {
namespace {

// One operation, with a row or with one value as its second operand.
struct Operation {
  void (*with_row)(const float* left, const float* right, float* result, int count);
  void (*with_value)(const float* left, float right, float* result, int count);

  void apply(const float* left, std::span<const float> right, float* result, int count) const {
    if (std::ssize(right) == count) return with_row(left, right.data(), result, count);
    const int run = count / static_cast<int>(right.size());
    for (int at = 0; at < count; at += run) with_value(left + at, right[at / run], result + at, run);
  }
};

Operation sum(const Program& program) { return {program.row_kernels().add, program.row_kernels().offset}; }
Operation product(const Program& program) { return {program.row_kernels().multiply, program.row_kernels().scale}; }

void compile_pair(Program& program, Operation operation, const Site& site) {
  program.add_row_work(site, [&site, operation, width = static_cast<size_t>(site.input_width(1))](int row, int) {
    operation.apply(site.inputs[0][row], {site.inputs[1][row], width}, site.result[row], site.width);
  });
}

float statistic(const RowKernels& kernels, const Statistic& op, const float* input, int count) {
  using enum Statistic::Kind;
  const float mean = op.kind == kMean || op.kind == kDeviation ? kernels.mean(input, count) : 0;
  if (op.kind == kMean) return mean;
  const float root = std::sqrt(std::max(kernels.mean_square(input, mean, count), op.floor));
  return op.kind == kInverseRootMeanSquare ? 1 / root : root;
}

}  // namespace

void compile(Program& program, const Add& /*op*/, const Site& site) { compile_pair(program, sum(program), site); }

void compile(Program& program, const Multiply& /*op*/, const Site& site) {
  compile_pair(program, product(program), site);
}

void compile(Program& program, const Affine& op, const Site& site) {
  program.add_row_work(site, [&](int row, int) {
    float* result = site.result[row];
    if (op.scale.empty()) {
      std::copy_n(site.inputs[0][row], site.width, result);
    } else {
      product(program).apply(site.inputs[0][row], op.scale, result, site.width);
    }
    if (!op.shift.empty()) sum(program).apply(result, op.shift, result, site.width);
  });
}

void compile(Program& program, const Activate& op, const Site& site) {
  program.add_row_work(site, [&](int row, int) {
    const float* factors = site.inputs.size() > 1 ? site.inputs[1][row] : nullptr;
    program.row_kernels().activate(op.activation, site.inputs[0][row], factors, site.result[row], site.width);
  });
}

void compile(Program& program, const Norm& op, const Site& site) {
  program.add_row_work(site, [&](int row, int) {
    NormTask task{.centred = op.kind == Norm::Kind::kLayer, .epsilon = op.epsilon, .count = op.run_width()};
    for (int at = 0; at < site.width; at += task.count) {
      const int first = std::ssize(op.weight) == task.count ? 0 : at;
      task.weight = &op.weight[first];
      task.bias = op.bias.empty() ? nullptr : &op.bias[first];
      program.row_kernels().norm(task, site.inputs[0][row] + at, site.result[row] + at);
    }
  });
}

void compile(Program& program, const Statistic& op, const Site& site) {
  program.add_row_work(site, [&](int row, int) {
    const int count = site.input_width(0) / op.parts;
    for (int part = 0; part < op.parts; ++part) {
      site.result[row][part] = statistic(program.row_kernels(), op, site.inputs[0][row] + part * count, count);
    }
  });
}

void compile(Program& program, const Slice& op, const Site& site) {
  program.add_row_work(site, [&, period = site.input_width(0) / op.parts](int row, int) {
    for (int part = 0; part < op.parts; ++part) {
      std::copy_n(site.inputs[0][row] + part * period + op.first, op.count, site.result[row] + part * op.count);
    }
  });
}

void compile(Program& program, const Concat& op, const Site& site) {
  program.add_row_work(site, [&](int row, int) {
    float* next = site.result[row];
    for (int part = 0; part < op.parts; ++part) {
      for (size_t input = 0; input < site.inputs.size(); ++input) {
        const int count = site.input_width(input) / op.parts;
        next = std::copy_n(site.inputs[input][row] + part * count, count, next);
      }
    }
  });
}

}  // namespace khipu::cpu
