#include "tokenizer/json_item.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/printable.h"

namespace khipu {
namespace {

// The parser limits the depth.
bool find_path(const Json& node, const Json* target, std::string& path) {
  if (&node == target) return true;
  if (!node.is_structured()) return false;
  size_t index = 0;
  for (auto child = node.begin(); child != node.end(); ++child, ++index) {
    if (!find_path(*child, target, path)) continue;
    path.insert(0, node.is_object() ? "." + printable(child.key()) : fmt::format("[{}]", index));
    return true;
  }
  return false;
}

}  // namespace

struct JsonItem::File {
  std::string path;
  Json root;
};

JsonItem JsonItem::read(const std::filesystem::path& path) {
  const std::shared_ptr<const File> file(new File{path.string(), read_json(path)});
  return {file, &file->root};
}

JsonItem JsonItem::read_if_present(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::exists(std::filesystem::symlink_status(path, ignored))) return read(path);
  const std::shared_ptr<const File> file(new File{path.string(), Json()});
  return {file, &file->root};
}

const Json& JsonItem::value() const {
  static const Json null;
  return missing_key_.empty() ? *node_ : null;
}

void JsonItem::expect(bool holds, std::string_view what) const {
  if (holds) return;
  fail("{}: expected {}, found {}; the file is damaged, so download it again", place(), what,
       missing_key_.empty() ? value().type_name() : "nothing");
}

JsonItem JsonItem::operator[](std::string_view key) const {
  if (!missing_key_.empty()) return *this;
  expect(node_->is_object() || node_->is_null(), "an object");
  const auto member = node_->find(std::string(key));
  return member == node_->end() ? JsonItem(file_, node_, key) : JsonItem(file_, &*member);
}

JsonItem::operator bool() const { return !value().is_null(); }
bool JsonItem::is_text() const { return value().is_string(); }
bool JsonItem::is_list() const { return value().is_array(); }
bool JsonItem::is_integer() const { return value().is_number_integer(); }

std::string_view JsonItem::text() const {
  expect(is_text(), "a string");
  return value().get_ref<const std::string&>();
}

int64_t JsonItem::integer() const {
  expect(is_integer(), "an integer");
  return value().get<int64_t>();
}

double JsonItem::number() const {
  expect(value().is_number(), "a number");
  return value().get<double>();
}

bool JsonItem::flag_or(bool fallback) const {
  expect(value().is_boolean() || value().is_null(), "true or false");
  return *this ? value().get<bool>() : fallback;
}

std::vector<JsonItem> JsonItem::list() const {
  expect(is_list() || value().is_null(), "a list");
  std::vector<JsonItem> items;
  items.reserve(value().size());
  for (const Json& item : value()) items.push_back({file_, &item});
  return items;
}

void JsonItem::for_each_member(const std::function<void(std::string_view key, const JsonItem& value)>& visit) const {
  expect(value().is_object() || value().is_null(), "an object");
  for (auto member = value().begin(); member != value().end(); ++member) visit(member.key(), {file_, &*member});
}

std::string JsonItem::place() const {
  std::string path;
  find_path(file_->root, node_, path);
  if (!missing_key_.empty()) path.append(".").append(missing_key_);
  return path.empty() ? file_->path : fmt::format("{}: {}", file_->path, path.substr(path[0] == '.' ? 1 : 0));
}

}  // namespace khipu
