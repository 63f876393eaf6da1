#include "models/conversion/sentence_modules.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "formats/printable.h"
#include "models/blocks/head.h"
#include "models/conversion/config.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;

std::string last_word(const std::string& dotted) { return dotted.substr(dotted.rfind('.') + 1); }

// Older configs have a flag for each mode. Several modes mean their results end to end.
Pooling pooling_of(const Settings& config) {
  constexpr std::string_view kRemedy = "Choose a model with one of mean, cls and lasttoken pooling";
  if (config.items("pooling_mode") > 1) config.fail_unsupported("pooling_mode", kRemedy);
  if (config.has("pooling_mode")) {
    const std::string mode =
        config.is_array("pooling_mode") ? config.array<std::string>("pooling_mode", 1)[0] : config.text("pooling_mode");
    if (mode != "mean" && mode != "cls" && mode != "lasttoken") config.fail_unsupported("pooling_mode", kRemedy);
    return mode == "mean" ? Pooling::kMean : mode == "cls" ? Pooling::kFirst : Pooling::kLast;
  }
  std::optional<Pooling> chosen;
  for (const auto& [key, pooling] : {std::pair{"pooling_mode_cls_token", Pooling::kFirst},
                                     {"pooling_mode_mean_tokens", Pooling::kMean},
                                     {"pooling_mode_lasttoken", Pooling::kLast},
                                     {"pooling_mode_max_tokens", Pooling::kNone},
                                     {"pooling_mode_mean_sqrt_len_tokens", Pooling::kNone},
                                     {"pooling_mode_weightedmean_tokens", Pooling::kNone}}) {
    if (!config.flag_or(key, false)) continue;
    if (chosen || pooling == Pooling::kNone) config.fail_unsupported(key, kRemedy);
    chosen = pooling;
  }
  return chosen.value_or(Pooling::kMean);
}

// As transformers would name it. Empty for none.
std::string activation_of(const Settings& config) {
  constexpr std::string_view kKey = "activation_function";
  std::string name = last_word(config.text_or(kKey, "Tanh"));
  if (name == "Identity") return "";
  if (name != "Tanh" && name != "GELU" && name != "ReLU" && name != "SiLU" && name != "Sigmoid") {
    config.fail_unsupported(kKey);
  }
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return name;
}

}  // namespace

SentenceModules::SentenceModules(const fs::path& folder) : list_(folder / "modules.json") {
  if (!fs::exists(list_)) return;
  const Json list = read_json(list_, {.bytes = kMiB, .values = 1000});
  const auto is_module = [](const Json& item) {
    return item.contains("type") && item["type"].is_string() && item.contains("path") && item["path"].is_string();
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_module)) {
    fail("{} should list modules, each with a type and a path. Download it again", list_.string());
  }
  for (const Json& item : list) {
    const fs::path path = fs::path(item["path"].get<std::string>()).lexically_normal();
    if (path.is_absolute() || (!path.empty() && *path.begin() == "..")) {
      fail("{}: the path {} leads out of the checkpoint's folder", list_.string(), printable(path.string()));
    }
    modules_.push_back({last_word(item["type"].get<std::string>()), folder / path});
  }
}

std::vector<fs::path> SentenceModules::files() const {
  std::vector<fs::path> paths = {list_};
  for (const Module& module : modules_) {
    for (const char* name : {"config.json", "model.safetensors"}) paths.push_back(module.folder / name);
  }
  return paths;
}

void SentenceModules::map_dense(const Conversion& model, const Module& module) {
  const Metadata keys = read_config(module.folder / "config.json");
  const Settings config(keys, "");
  if (config.flag_or("use_residual", false)) config.fail_unsupported("use_residual");
  const std::string name = dense_layer_name(static_cast<int>(dense_weights_.size()));
  const Safetensors& weights = dense_weights_.emplace_back(module.folder / "model.safetensors");
  model.add(name + ".weight", unchanged(weights.tensor("linear.weight")));
  if (config.flag_or("bias", true)) model.add(name + ".bias", unchanged(weights.tensor("linear.bias")));
  model.set_count(name + "_feat_in", config.count("in_features"));
  model.set_count(name + "_feat_out", config.count("out_features"));
  if (const std::string activation = activation_of(config); !activation.empty()) {
    model.set(name + "_activation", activation);
  }
}

void SentenceModules::map(const Conversion& model) {
  // The order in which they can be computed: pooling, any dense layers, and normalising.
  enum class Stage { kTokens, kVectors, kNormalised };
  Stage stage = Stage::kTokens;
  for (const Module& module : modules_) {
    if (module.type == "Transformer" || module.type == "Dropout" || module.type == "LogitScore") continue;
    if (module.type == "Pooling" && stage == Stage::kTokens) {
      const Metadata keys = read_config(module.folder / "config.json");
      model.set_count("pooling_type", static_cast<int>(pooling_of(Settings(keys, ""))));
      stage = Stage::kVectors;
    } else if (module.type == "Dense" && stage != Stage::kNormalised) {
      map_dense(model, module);
      stage = Stage::kVectors;
    } else if (module.type == "Normalize") {
      model.set("normalize_embeddings", true);
      stage = Stage::kNormalised;
    } else {
      fail("{}: its {} module is not supported. khipu computes Pooling, Dense and Normalize modules, in that order",
           list_.string(), printable(module.type));
    }
  }
}

}  // namespace khipu
