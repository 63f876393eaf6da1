// What sentence-transformers runs after a model: the pooling, dense and normalising modules of modules.json.
#pragma once

#include <deque>
#include <filesystem>
#include <vector>

#include "models/conversion/conversion.h"

namespace khipu {

class SentenceModules {
 public:
  // None if the folder has no modules.json.
  explicit SentenceModules(const std::filesystem::path& folder);

  bool empty() const { return modules_.empty(); }
  // Those that an import may read.
  std::vector<std::filesystem::path> files() const;
  // Throws for a module that khipu cannot compute. The tensors that it adds last as long as this object.
  void map(const Conversion& model);

 private:
  struct Module {
    std::string type;  // the last word of its class's name
    std::filesystem::path folder;
  };

  void map_dense(const Conversion& model, const Module& module);

  std::filesystem::path list_;
  std::vector<Module> modules_;
  std::deque<Safetensors> dense_weights_;
};

}  // namespace khipu
