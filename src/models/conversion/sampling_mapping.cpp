#include "models/conversion/sampling_mapping.h"

#include "base/error.h"
#include "base/log.h"
#include "models/conversion/config.h"
#include "models/settings.h"

namespace khipu {

void map_sampling_advice(const std::filesystem::path& folder, Metadata& metadata) {
  const std::filesystem::path path = folder / "generation_config.json";
  if (std::error_code ignored; !exists(path, ignored)) return;
  const Metadata config = read_config(path);
  const auto copy = [&]<class T>(const T& /*type*/, std::initializer_list<std::string> names) {
    for (const std::string& name : names) {
      const std::string key = "general.sampling." + (name == "temperature" ? "temp" : name);
      try {
        if (Settings(config, "").has(name)) metadata.set(key, config.get<T>(name));
      } catch (const Error& error) {
        log_warning("{} is left out: {}", key, error.what());  // advice is no reason to refuse the model
      }
    }
  };
  copy(float(), {"temperature", "top_p", "min_p", "xtc_probability", "xtc_threshold", "penalty_repeat", "mirostat_tau",
                 "mirostat_eta"});
  copy(int32_t(), {"top_k", "penalty_last_n", "mirostat"});
  copy(std::string(), {"sequence"});
}

}  // namespace khipu
