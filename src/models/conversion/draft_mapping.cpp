#include "models/conversion/draft_mapping.h"

#include <fmt/format.h>

#include <span>

namespace khipu {

int count_draft_layers(const Conversion& model, std::string_view module) {
  model.drop_prefix("model.");
  const int trunk = model.written().count("block_count");
  int drafts = 0;
  while (model.has(fmt::format("layers.{}.{}.weight", trunk + drafts, module))) ++drafts;
  model.set_count("block_count", trunk + drafts);
  model.set_count("nextn_predict_layers", drafts);
  return trunk;
}

void map_draft_ends(const std::vector<Conversion>& layers, int trunk, const Transform& norm) {
  for (const Conversion& layer : std::span(layers).subspan(trunk)) {
    const Conversion ends = layer.under("", "nextn.");
    ends.map({{"eh_proj", "eh_proj"},
              {"enorm", "enorm", norm},
              {"hnorm", "hnorm", norm},
              {"shared_head.norm", "shared_head_norm", norm}});
    if (ends.has("embed_tokens.weight")) ends.map({{"embed_tokens", "embed_tokens"}});
    if (ends.has("shared_head.head.weight")) ends.map({{"shared_head.head", "shared_head_head"}});
  }
}

}  // namespace khipu
