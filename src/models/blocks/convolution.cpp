#include "models/blocks/convolution.h"

#include "compute/ops/scans.h"

namespace khipu {

Value causal_convolution(const Scope& layer, std::string_view module, Value input, int taps,
                         std::optional<Activation> then, int dilation) {
  const size_t channels = input.width;
  const std::vector<float> by_channel = layer.values(std::string(module) + ".weight", {taps, input.width});
  Convolve op{.taps = (taps - 1) * dilation + 1, .bias = layer.bias(module, input.width), .activation = then};
  op.weights.resize(op.taps * channels);
  for (size_t index = 0; index < by_channel.size(); ++index) {
    op.weights[index % taps * dilation * channels + index / taps] = by_channel[index];
  }
  op.state = layer.add_state(op.state_floats());
  return layer.add(std::move(op), {input});
}

}  // namespace khipu
