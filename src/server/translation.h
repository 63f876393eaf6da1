// Another protocol's request, as it is rebuilt into one of OpenAI's chat requests.
#pragma once

#include <initializer_list>

#include "server/fields.h"

namespace khipu::server {

// Absent values are left out.
jinja::Value object_of(std::initializer_list<std::pair<std::string_view, jinja::Value>> members);

class Translation {
 public:
  // It starts with the fields that mean the same in both, such as llama-server's for sampling.
  explicit Translation(const Fields& body);

  void set(std::string_view name, jinja::Value value);
  void add_message(std::string_view role, jinja::Value content);
  void add_result(const jinja::Value& call_id, jinja::Value content);
  // These go into the last message if it is the assistant's and can take them, and else into a new one.
  void add_reasoning(const std::string& text);
  void add_answer(const std::string& text);
  void add_call(const jinja::Value& id, const jinja::Value& name, const jinja::Value& arguments);
  void add_tool(const Fields& tool, std::string_view schema_name);
  // Of a type that no model here can call. It is passed over later, with a warning.
  void add_foreign_tool(const Fields& tool) { tools_.push_back(tool.whole()); }
  void choose_tool(const jinja::Value& name);

  Fields finish();

 private:
  void close_turn();

  jinja::Value body_;
  jinja::List messages_, tools_, calls_;
  std::optional<std::string> reasoning_, answer_;
};

// A string, or parts that each have a `text`, as OpenAI's content. Throws if one is an image.
jinja::Value text_content(const Fields& holder, std::string_view name);

}  // namespace khipu::server
