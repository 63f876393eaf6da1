// What a family declares its checkpoints' mapping with: config keys to GGUF keys, and tensors to GGUF tensors.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "models/conversion/rows.h"
#include "models/settings.h"

namespace khipu {

// What all the parts of one conversion share.
struct Converting {
  std::string source;  // the checkpoint's path
  std::filesystem::path folder;
  std::string architecture;
  std::map<std::string, const CheckpointTensor*, std::less<>> inputs;  // by name, less the dropped prefixes
  std::set<const CheckpointTensor*> used;
  Metadata metadata;
  std::vector<std::pair<std::string, TensorRows>> outputs;
  int64_t vocabulary_size = 0;
};

// FROM.weight becomes TO.weight, and FROM.bias, if the checkpoint has it, TO.bias.
struct ModuleRule {
  std::string_view from;
  std::string_view to;
  Transform transform = unchanged;
};

// The whole checkpoint, or one layer of it. As in a Scope, names leave out the architecture and the layer's prefix.
class Conversion {
 public:
  Conversion(Converting& converting, Settings config) : converting_(&converting), config_(std::move(config)) {}

  const Settings& config() const { return config_; }
  // The same conversion, configured by a nested object such as "text_config".
  Conversion with_config(std::string_view section) const { return {*converting_, config_.section(section)}; }

  // llama.cpp insists on these types: u32 for counts, f32 for numbers.
  void set_count(std::string_view key, int value) const { set(key, static_cast<uint32_t>(value)); }
  void set_number(std::string_view key, double value) const { set(key, static_cast<float>(value)); }
  void set(std::string_view key, MetadataValue value) const;
  // A key outside the architecture's, such as the tokenizer's.
  void set_whole(std::string_view key, MetadataValue value) const { converting_->metadata.set(key, std::move(value)); }
  // The keys that have been set so far.
  Settings written() const { return {converting_->metadata, converting_->architecture + "."}; }

  const std::filesystem::path& folder() const { return converting_->folder; }
  int64_t vocabulary_size() const { return converting_->vocabulary_size; }  // once the embeddings are mapped

  // Checkpoints are saved with and without the name of the base model in front.
  void drop_prefix(std::string_view prefix) const { replace_prefix(prefix, ""); }
  void replace_prefix(std::string_view prefix, std::string_view replacement) const;
  // Tensors whose names start so are known not to be needed, such as buffers.
  void ignore(std::string_view start) const;

  // The part whose tensors' names start with `from`, and are to start with `to`.
  Conversion under(std::string_view from, std::string_view to) const;
  // One for each of the `block_count` layers, whose tensors are under "MODULE.0." and so on.
  std::vector<Conversion> layers(std::string_view module) const;

  bool has(std::string_view name) const { return converting_->inputs.contains(from_ + std::string(name)); }
  const CheckpointTensor& take(std::string_view name) const;  // throws if there is none
  void add(std::string_view name, TensorRows rows) const;
  // What was added under that name, to be changed before anything else is added. Null if there is none.
  TensorRows* added(std::string_view name) const;
  void map(std::initializer_list<ModuleRule> rules) const;
  // One tensor, by whole names.
  void map_tensor(std::string_view from, std::string_view to, const Transform& transform = unchanged) const {
    add(to, transform(take(from)));
  }

  // The token table, and lm_head unless it is that table again. A `tied` checkpoint may hold either one alone.
  void map_embeddings(std::string_view module, bool tied) const;

 private:
  Converting* converting_;
  Settings config_;
  std::string from_;
  std::string to_;
};

}  // namespace khipu
