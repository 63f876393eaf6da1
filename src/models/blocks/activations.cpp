#include "models/blocks/activations.h"

#include <utility>

namespace khipu {

Activation named_activation(const Settings& settings, std::string_view key, Activation usual) {
  using enum Activation;
  constexpr std::pair<std::string_view, Activation> kNames[] = {
      {"gelu", kGeluErf},   {"gelu_new", kGeluTanh}, {"gelu_fast", kGeluTanh}, {"gelu_pytorch_tanh", kGeluTanh},
      {"silu", kSilu},      {"swish", kSilu},        {"relu", kRelu},          {"tanh", kTanh},
      {"sigmoid", kSigmoid}};
  if (!settings.has(key)) return usual;
  for (const auto& [name, activation] : kNames) {
    if (name == settings.text(key)) return activation;
  }
  settings.fail_unsupported(key);
}

}  // namespace khipu
