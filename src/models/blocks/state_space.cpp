#include "models/blocks/state_space.h"

#include <fmt/core.h>

#include "compute/ops/scans.h"
#include "models/blocks/convolution.h"

namespace khipu {
namespace {

Value convolve(const Scope& layer, Value input) {
  const int taps = layer.count("ssm.conv_kernel", Convolve::kMaxTaps);
  return causal_convolution(layer, "ssm_conv1d", input, taps, Activation::kSilu);
}

struct ScanInputs {
  Value x, raw_steps, b, c, gate;
};

Value gated_scan(const Scope& layer, SelectiveScan scan, const ScanInputs& inputs) {
  scan.skip = layer.values("ssm_d", {scan.heads});
  scan.state = layer.add_state(scan.state_floats());
  const Value steps = layer.add(Activate{Activation::kSoftplus}, {inputs.raw_steps});
  const Value scanned = layer.add(std::move(scan), {inputs.x, steps, inputs.b, inputs.c});
  return layer.add(Activate{Activation::kSilu}, {inputs.gate, scanned});
}

Value project_out(const Scope& layer, Value inner, int width) {
  return layer.add(layer.linear("ssm_out", inner.width, width), {inner});
}

Value mamba2_scan(const Scope& layer, Value input) {
  const int inner = layer.count("ssm.inner_size");
  const int heads = layer.count("ssm.time_step_rank", kMaxHeads);
  const int groups = layer.count("ssm.group_count", kMaxHeads);
  const int state_width = layer.count("ssm.state_size", kMaxHeadWidth);
  if (inner % heads != 0) layer.fail_damaged("ssm.time_step_rank", fmt::format("a divisor of the {} channels", inner));
  if (heads % groups != 0) layer.fail_damaged("ssm.group_count", fmt::format("a divisor of the {} heads", heads));

  const int grouped = groups * state_width;
  const std::vector<Value> parts = project_parts(layer, "ssm_in", input, {inner, inner + 2 * grouped, heads});
  const Value mixed = convolve(layer, parts[1]);
  return gated_scan(layer, {heads, inner / heads, groups, state_width, layer.values("ssm_a", {heads})},
                    {.x = layer.add(Slice{0, inner}, {mixed}),
                     .raw_steps = layer.add(Affine{.shift = layer.values("ssm_dt.bias", {heads})}, {parts[2]}),
                     .b = layer.add(Slice{inner, grouped}, {mixed}),
                     .c = layer.add(Slice{inner + grouped, grouped}, {mixed}),
                     .gate = parts[0]});
}

}  // namespace

Value mamba_mixer(const Scope& layer, Value input) {
  const int inner = layer.count("ssm.inner_size");
  const int rank = layer.count("ssm.time_step_rank");
  const int state_width = layer.count("ssm.state_size", kMaxHeadWidth);

  const std::vector<Value> halves = project_parts(layer, "ssm_in", input, {inner, inner});
  const Value x = convolve(layer, halves[0]);
  std::vector<Value> selection = project_parts(layer, "ssm_x", x, {rank, state_width, state_width});
  if (layer.flag_or("ssm.dt_b_c_rms", false)) {
    // llama.cpp's converter does not keep this epsilon, so the default is Falcon-Mamba's.
    const auto epsilon = static_cast<float>(layer.positive_or("ssm.dt_b_c_rms_epsilon", 1e-6));
    for (Value& part : selection) {
      part = layer.add(Norm{Norm::Kind::kRms, epsilon, std::vector<float>(part.width, 1)}, {part});
    }
  }
  const Linear widen{layer.matrix("ssm_dt", {rank, inner}), layer.values("ssm_dt.bias", {inner})};
  const SelectiveScan scan{.heads = inner,
                           .head_width = 1,
                           .groups = 1,
                           .state_width = state_width,
                           .decay = layer.values("ssm_a", {state_width, inner})};
  const Value raw_steps = layer.add(widen, {selection[0]});
  return project_out(layer, gated_scan(layer, scan, {x, raw_steps, selection[1], selection[2], halves[1]}),
                     input.width);
}

Value mamba2_mixer(const Scope& layer, Value input) {
  const Value gated = mamba2_scan(layer, input);
  const int groups = layer.count("ssm.group_count");
  const Norm by_group{.epsilon = static_cast<float>(layer.positive("attention.layer_norm_rms_epsilon")),
                      .weight = layer.values("ssm_norm.weight", {gated.width / groups, groups}),
                      .run = gated.width / groups};
  return project_out(layer, layer.add(by_group, {gated}), input.width);
}

Value unnormalised_mamba2_mixer(const Scope& layer, Value input) {
  return project_out(layer, mamba2_scan(layer, input), input.width);
}

}  // namespace khipu
