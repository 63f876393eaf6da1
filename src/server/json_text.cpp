#include "server/json_text.h"

#include <fmt/core.h>

#include <cmath>

#include "base/json.h"

namespace khipu::server {

namespace {

// Some clients tell 1 from 1.0.
std::string with_point(const std::string& number) {
  return number.find_first_of(".e") == std::string::npos ? number + ".0" : number;
}

}  // namespace

JsonText::JsonText() : text_("null") {}
JsonText::JsonText(bool value) : text_(value ? "true" : "false") {}
JsonText::JsonText(float value) : text_(std::isfinite(value) ? with_point(fmt::format("{}", value)) : "null") {}
JsonText::JsonText(double value) : text_(std::isfinite(value) ? with_point(fmt::format("{}", value)) : "null") {}
JsonText::JsonText(std::string_view text) : text_(quote_json(text)) {}
JsonText::JsonText(const std::string& text) : text_(quote_json(text)) {}
JsonText::JsonText(const char* text) : text_(quote_json(text)) {}

JsonText JsonText::verbatim(std::string json) {
  JsonText result;
  result.text_ = std::move(json);
  return result;
}

JsonText JsonText::object(std::initializer_list<Member> members) {
  JsonText json = verbatim("{}");
  for (const Member& member : members) json.add(member.key, member.value);
  return json;
}

JsonText JsonText::array(std::initializer_list<JsonText> items) {
  JsonText json = verbatim("[]");
  for (const JsonText& item : items) json.push(item);
  return json;
}

void JsonText::insert(std::string_view before, std::string_view item) {
  const char closing = text_.back();
  text_.pop_back();
  if (text_.size() > 1) text_ += ',';
  text_.append(before).append(item) += closing;
}

JsonText& JsonText::add(std::string_view key, const JsonText& value) {
  insert(quote_json(key) + ':', value.text_);
  return *this;
}

JsonText& JsonText::push(const JsonText& item) {
  insert({}, item.text_);
  return *this;
}

}  // namespace khipu::server
