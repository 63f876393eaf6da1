#include "cli/diffusion_flags.h"

namespace khipu {

void add_diffusion_flags(Flags& flags, DenoisingOptions& options) {
  using Order = DenoisingOptions::Order;
  flags.group("Diffusion models");
  flags.add({"--diffusion-steps", "N", "the most passes over the text"}, options.steps, 1, DenoisingOptions::kMaxSteps);
  flags.add_setter({"--diffusion-algorithm", "N",
                    "which guesses are kept first. 0: by chance; 1: entropy; 2: margin; 3: random; 4: confidence", "",
                    show_value(static_cast<int>(options.order))},
                   [&options](const std::string& text) {
                     options.order = static_cast<Order>(parse_choice(text, {"0", "1", "2", "3", "4"}));
                   });
  flags.add({"--diffusion-alg-temp", "X", "above 0, that order is drawn at this temperature"},
            options.order_temperature, 0);
  flags.add({"--diffusion-eps", "X", "the time at which Dream's schedule ends"}, options.epsilon, 0, 1);
  flags.add({"--diffusion-block-length", "N", "finish N tokens at a time, as LLaDA does; 0 for Dream's schedule"},
            options.block_length, 0);
  flags.add({"--diffusion-cfg-scale", "X", "guidance away from the logits without the prompt; it doubles the work"},
            options.guidance, 0, DenoisingOptions::kMaxGuidance);
  flags.add_setter({"--diffusion-add-gumbel-noise", "X", "no effect: --temp samples with the same odds"},
                   [](const std::string& text) { parse_as<float>(text); });
}

}  // namespace khipu
