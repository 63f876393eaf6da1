#include "models/blocks/delta_net.h"

#include <cmath>

#include "compute/ops/scans.h"
#include "models/blocks/convolution.h"
#include "models/blocks/decoder.h"

namespace khipu {
namespace {

// Gives each head this length. An L2 norm is an RMS norm whose epsilon and result are scaled by the width.
Value with_length(const Scope& layer, Value heads, int width, double length) {
  constexpr double kEpsilon = 1e-6;  // of the sum of squares, whatever the model's
  const std::vector<float> weight(width, static_cast<float>(length / std::sqrt(width)));
  return layer.add(Norm{Norm::Kind::kRms, static_cast<float>(kEpsilon / width), weight}, {heads});
}

// ssm_a * softplus(step + bias), where ssm_a is negative. With a bound: bound * sigmoid(-ssm_a * (step + bias)).
Value log_decays(const Scope& layer, Value raw_steps, int heads) {
  std::vector<float> factors;
  for (const float factor : layer.values("ssm_a", {heads}))
    factors.insert(factors.end(), raw_steps.width / heads, factor);
  const Value shifted = layer.add(Affine{.shift = layer.values("ssm_dt.bias", {raw_steps.width})}, {raw_steps});
  if (constexpr std::string_view kBound = "kda.gate_lower_bound"; layer.has(kBound)) {
    for (float& factor : factors) factor = -factor;
    const Value shares = layer.add(Activate{Activation::kSigmoid}, {layer.add(Affine{.scale = factors}, {shifted})});
    return scaled(layer, shares, layer.negative(kBound));
  }
  return layer.add(Affine{.scale = factors}, {layer.add(Activate{Activation::kSoftplus}, {shifted})});
}

}  // namespace

Value delta_net(const Scope& layer, DeltaRule rule, const DeltaInputs& inputs) {
  const Value queries = with_length(layer, inputs.queries, rule.key_width, 1 / std::sqrt(rule.key_width));
  const Value keys = with_length(layer, inputs.keys, rule.key_width, 1);
  const Value decays = log_decays(layer, inputs.raw_steps, rule.value_heads);
  const Value rates = layer.add(Activate{Activation::kSigmoid}, {inputs.raw_rates});
  rule.state = layer.add_state(rule.state_floats());
  const Value mixed = layer.add(rule, {queries, keys, inputs.values, decays, rates});
  const Value normed = layer.add(norm(layer, Norm::Kind::kRms, "ssm_norm", rule.value_width), {mixed});
  return layer.add(Activate{inputs.gate_activation}, {inputs.gate, normed});
}

Value channel_delta_net(const Scope& layer, Value input) {
  const int heads = layer.count("attention.head_count", kMaxHeads);
  const int width = layer.count("kda.head_dim", kMaxHeadWidth);
  const int taps = layer.count("ssm.conv_kernel", Convolve::kMaxTaps);
  const auto convolve = [&](std::string_view name, Value from) {
    return causal_convolution(layer, name, from, taps, Activation::kSilu);
  };

  // The products of the input come first, so that they run as one job.
  const Heads unmixed = project_heads(layer, input, {heads, heads, width, width});
  const Value raw_rates = project(layer, "ssm_beta", input, heads);
  const Value narrow_steps = project(layer, "ssm_f_a", input, width);
  const Value narrow_gate = project(layer, "ssm_g_a", input, width);
  const DeltaInputs inputs{.queries = convolve("ssm_conv1d_q", unmixed.queries),
                           .keys = convolve("ssm_conv1d_k", unmixed.keys),
                           .values = convolve("ssm_conv1d_v", unmixed.values),
                           .raw_steps = project(layer, "ssm_f_b", narrow_steps, heads * width),
                           .raw_rates = raw_rates,
                           .gate = project(layer, "ssm_g_b", narrow_gate, heads * width),
                           .gate_activation = Activation::kSigmoid};
  return project_output(layer, delta_net(layer, {heads, heads, width, width}, inputs));
}

}  // namespace khipu
