// A place in a JSON file. Reading it as the wrong type is an Error that names the file and the place.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace khipu {

class JsonItem {
 public:
  static JsonItem read(const std::filesystem::path& path);
  // A missing file reads as null.
  static JsonItem read_if_present(const std::filesystem::path& path);

  // Missing members are null, and so are theirs. `key` must outlive the result.
  JsonItem operator[](std::string_view key) const;

  explicit operator bool() const;  // not null
  bool is_text() const;
  bool is_list() const;
  bool is_integer() const;

  // The view lasts as long as any item of the file.
  std::string_view text() const;
  int64_t integer() const;
  double number() const;
  // Null reads as `fallback`, or as empty.
  std::string_view text_or(std::string_view fallback) const { return *this ? text() : fallback; }
  bool flag_or(bool fallback) const;
  std::vector<JsonItem> list() const;
  void for_each_member(const std::function<void(std::string_view key, const JsonItem& value)>& visit) const;

  // "tokenizer.json: model.vocab[3]". This searches the file: it is for messages.
  std::string place() const;

 private:
  struct File;
  JsonItem(std::shared_ptr<const File> file, const Json* node, std::string_view missing_key = {})
      : file_(std::move(file)), node_(node), missing_key_(missing_key) {}
  const Json& value() const;
  void expect(bool holds, std::string_view what) const;

  std::shared_ptr<const File> file_;
  const Json* node_;  // the parent, if this item is missing
  std::string_view missing_key_;
};

}  // namespace khipu
