// Chat templates. As in transformers, files of their own win over the settings.
#include <algorithm>
#include <map>

#include "base/files.h"
#include "tokenizer/import_parts.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;
using Templates = std::map<std::string, std::string>;

// One template, a list of {name, template}, or an object by name.
void add_from_json(const JsonItem& item, Templates& templates) {
  const auto add = [&](std::string_view name, const JsonItem& text) { templates[std::string(name)] = text.text(); };
  if (item.is_text()) {
    add("default", item);
  } else if (item.is_list()) {
    for (const JsonItem& entry : item.list()) add(entry["name"].text(), entry["template"]);
  } else {
    item.for_each_member(add);
  }
}

std::string read_template(const fs::path& path) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const std::string text = read_file(path, 16 * kMiB);
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

}  // namespace

void import_chat_templates(const fs::path& checkpoint, const JsonItem& settings, Metadata& metadata) {
  Templates templates;
  add_from_json(settings["chat_template"], templates);
  if (templates.empty()) {
    add_from_json(JsonItem::read_if_present(checkpoint / "chat_template.json")["chat_template"], templates);
  }
  std::error_code ignored;
  if (const fs::path path = checkpoint / "chat_template.jinja"; fs::exists(path, ignored)) {
    templates["default"] = read_template(path);
  }
  for (const auto& entry : fs::directory_iterator(checkpoint / "additional_chat_templates", ignored)) {
    const fs::path& path = entry.path();
    if (path.extension() == ".jinja") templates[path.stem().string()] = read_template(path);
  }

  std::vector<std::string> names;
  for (const auto& [name, text] : templates) {
    if (name == "default") {
      metadata.set("tokenizer.chat_template", text);
    } else if (!name.empty()) {
      std::string& key = names.emplace_back(name);
      std::replace_if(
          key.begin(), key.end(), [](uint8_t letter) { return std::isalnum(letter) == 0; }, '_');
      metadata.set("tokenizer.chat_template." + key, text);
    }
  }
  if (!names.empty()) metadata.set("tokenizer.chat_templates", names);
}

}  // namespace khipu
