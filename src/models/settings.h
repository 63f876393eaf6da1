// Hyperparameters, each checked as it is read. Serves a GGUF file's keys and a checkpoint's config.json alike.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/metadata.h"

namespace khipu {

// Limits far above any real model's. They keep sums and loops small until the tensors have confirmed a size.
inline constexpr int kMaxCount = 1 << 24;
inline constexpr int kMaxLayers = 1 << 12;
inline constexpr int kMaxHeads = 1 << 12;
inline constexpr int kMaxHeadWidth = 1 << 14;
inline constexpr int kMaxContext = 1 << 30;

// A view of the keys that start with `prefix`. Every Error names the source and the whole key.
class Settings {
 public:
  Settings(const Metadata& metadata, std::string prefix) : metadata_(&metadata), prefix_(std::move(prefix)) {}

  // The keys under "name.".
  Settings section(std::string_view name) const { return {*metadata_, whole(name) + "."}; }

  // An empty array, which is also how JSON's null is held, counts as absent.
  bool has(std::string_view key) const;
  bool is_null(std::string_view key) const { return metadata_->has(whole(key)) && !has(key); }
  bool is_array(std::string_view key) const { return has(key) && metadata_->value(whole(key))->is_array(); }
  // 0 if absent, and 1 if not an array.
  size_t items(std::string_view key) const { return has(key) ? metadata_->value(whole(key))->size() : 0; }

  // From 1 to `limit`.
  int count(std::string_view key, int limit = kMaxCount) const { return integer(key, 1, limit); }
  int count_or(std::string_view key, int fallback, int limit = kMaxCount) const {
    return has(key) ? count(key, limit) : fallback;
  }
  // From 0 to `limit`, and 0 if absent.
  int count_or_zero(std::string_view key, int limit = kMaxCount) const { return has(key) ? integer(key, 0, limit) : 0; }

  // Both within the range of a float. `positive` is above zero, `number_or` zero or above.
  double positive(std::string_view key) const;
  double positive_or(std::string_view key, double fallback) const { return has(key) ? positive(key) : fallback; }
  double number_or(std::string_view key, double fallback) const;

  double negative(std::string_view key) const;
  bool flag_or(std::string_view key, bool fallback) const {
    return has(key) ? metadata_->get<bool>(whole(key)) : fallback;
  }
  // A flag, or a whole number as Python takes it.
  bool truth_or(std::string_view key, bool fallback) const;
  std::string text(std::string_view key) const { return metadata_->get<std::string>(whole(key)); }
  std::string text_or(std::string_view key, const std::string& fallback) const {
    return has(key) ? text(key) : fallback;
  }

  // Exactly `size` items.
  template <class T>
  std::vector<T> array(std::string_view key, size_t size) const {
    check_size(key, size);
    return metadata_->get_array<T>(whole(key));
  }

  template <class T>
  std::vector<T> array(std::string_view key) const {
    return has(key) ? array<T>(key, items(key)) : std::vector<T>();
  }
  // This layer's item. The array may lack the layers that only draft, which then get `fallback`, as all do without it.
  template <class T>
  T layer_item(std::string_view key, T fallback) const {
    if (!has(key)) return fallback;
    if (!is_array(key)) return metadata_->get<T>(whole(key));
    if (items(key) < static_cast<size_t>(trunk_layers_)) check_size(key, trunk_layers_);
    return static_cast<size_t>(layer_) < items(key) ? metadata_->get_array<T>(whole(key))[layer_] : fallback;
  }

  // "FILE: KEY is VALUE, but should be `expected`".
  [[noreturn]] void fail_damaged(std::string_view key, std::string_view expected) const;
  // "FILE: KEY is VALUE, which is not supported".
  [[noreturn]] void fail_unsupported(std::string_view key, std::string_view remedy = "Choose another model") const;

  const std::string& source() const { return metadata_->source(); }
  std::string whole(std::string_view key) const { return prefix_ + std::string(key); }

 protected:
  // A count may be an array with an item for each layer. A view outside any layer takes the first.
  int layer_ = 0;
  int layers_ = 0;  // 0 outside a layer
  int trunk_layers_ = 0;

 private:
  int integer(std::string_view key, int lowest, int highest) const;
  void check_size(std::string_view key, size_t size) const;
  std::string value_text(std::string_view key) const;

  const Metadata* metadata_;
  std::string prefix_;
};

}  // namespace khipu
