// Ops that are row work and nothing else.
#include "base/error.h"
#include "compute/cuda/program.h"
#include "compute/ops/history.h"
#include "compute/ops/positions.h"

namespace khipu::cuda {
namespace {

void add_pair(Program& program, const Site& site, bool multiplies, FloatRows left, FloatRows right,
              size_t right_width) {
  program.add_row_work(
      site, PairWork{multiplies, left, right, site.result, site.width, static_cast<int>(site.width / right_width)});
}

// The same for every token, or with a stride of 1, a value for each.
FloatRows read_only(const float* values, size_t stride = 0) { return {const_cast<float*>(values), stride}; }

FloatRows second_input(const Site& site) { return site.inputs.size() > 1 ? site.inputs[1] : FloatRows{}; }

}  // namespace

void compile(Program& program, const Add& /*op*/, const Site& site) {
  add_pair(program, site, /*multiplies=*/false, site.inputs[0], site.inputs[1], site.input_width(1));
}

void compile(Program& program, const Multiply& /*op*/, const Site& site) {
  add_pair(program, site, /*multiplies=*/true, site.inputs[0], site.inputs[1], site.input_width(1));
}

void compile(Program& program, const Affine& op, const Site& site) {
  const std::vector<float> scale = op.scale.empty() ? std::vector{1.0F} : op.scale;
  add_pair(program, site, /*multiplies=*/true, site.inputs[0], read_only(program.scratch().hold(scale)), scale.size());
  if (op.shift.empty()) return;
  add_pair(program, site, /*multiplies=*/false, site.result, read_only(program.scratch().hold(op.shift)),
           op.shift.size());
}

void compile(Program& program, const Activate& op, const Site& site) {
  program.add_row_work(site, ActivateWork{op.activation, site.inputs[0], second_input(site), site.result, site.width});
}

void compile(Program& program, const Norm& op, const Site& site) {
  program.add_row_work(site, NormWork{.input = site.inputs[0],
                                      .result = site.result,
                                      .runs = site.width / op.run_width(),
                                      .run_width = op.run_width(),
                                      .weight = program.scratch().hold(op.weight),
                                      .bias = program.scratch().hold(op.bias),
                                      .weight_period = std::ssize(op.weight) == op.run_width() ? 0 : op.run_width(),
                                      .epsilon = op.epsilon,
                                      .centred = op.kind == Norm::Kind::kLayer});
}

void compile(Program& program, const Statistic& op, const Site& site) {
  program.add_row_work(site, StatisticWork{op, site.inputs[0], site.result, site.input_width(0) / op.parts});
}

void compile(Program& program, const Slice& op, const Site& site) {
  program.add_row_work(site, CopyWork{site.inputs[0].from_column(op.first), site.result, op.count, op.parts,
                                      site.input_width(0) / op.parts, op.count});
}

void compile(Program& program, const Concat& op, const Site& site) {
  for (int input = 0, first = 0; input < std::ssize(site.inputs); ++input) {
    const int count = site.input_width(input) / op.parts;
    program.add_row_work(site, CopyWork{site.inputs[input], site.result.from_column(first), count, op.parts, count,
                                        site.width / op.parts});
    first += count;
  }
}

void compile(Program& program, const MixStreams& op, const Site& site) {
  const int width = site.input_width(0) / op.streams;
  program.add_row_work(
      site, MixStreamsWork{site.inputs[0], second_input(site), site.result, op.streams, site.width / width, width});
}

void compile(Program& program, const Sinkhorn& op, const Site& site) {
  program.add_row_work(site, SinkhornWork{op, site.inputs[0], site.result});
}

void compile(Program& program, const RopeAngles& op, const Site& site) {
  const int* positions = program.tables().add_for_tokens<int>(
      "positions", site.node->rows, 1, [](const StepToken& token, int* position) { *position = token.position; });
  program.add_row_work(site, AnglesWork{positions, op.offset, program.scratch().hold(op.frequencies), site.width / 2,
                                        op.magnitude, site.result});
}

void compile(Program& program, const Rope& op, const Site& site) {
  program.add_row_work(
      site, RopeWork{site.inputs[0], site.inputs[1], site.result, site.width, op.head_width, op.first_channel,
                     site.input_width(1) / 2, op.pairing == Rope::Pairing::kAdjacent});
}

void compile(Program& program, const ScaleByPosition& op, const Site& site) {
  const float* factors = program.tables().add_for_tokens<float>(
      fmt::format("scales by {} {} {}", op.beta, op.period, op.offset), site.node->rows, 1,
      [&op](const StepToken& token, float* factor) { *factor = op.factor_at(token.position); });
  add_pair(program, site, /*multiplies=*/true, site.inputs[0], read_only(factors, 1), 1);
}

// These two read rows that other tokens of the step store.

void compile(Program& program, const Pool& op, const Site& site) {
  program.start_chain(site);
  program.add_to_chain(PoolWork{program.track_view(op.track),
                                program.tables().places(site.node->rows, program.track(op.track).table), op.group,
                                site.width, op.gated, op.overlaps, program.scratch().hold(op.biases), site.result});
}

void compile(Program& program, const Recall& op, const Site& site) {
  program.start_chain(site);
  program.add_to_chain(RecallWork{program.track_view(op.track),
                                  program.tables().places(site.node->rows, program.track(op.track).table),
                                  site.result});
}

}  // namespace khipu::cuda
