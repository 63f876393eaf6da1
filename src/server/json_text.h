// JSON that is written as it is built. Answers need no more, and the JSON library is slow to compile.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace khipu::server {

class JsonText {
 public:
  struct Member;

  JsonText();  // null
  JsonText(bool value);
  JsonText(float value);  // null unless it is finite
  JsonText(double value);
  JsonText(std::string_view text);  // bytes that are not UTF-8 become U+FFFD
  JsonText(const std::string& text);
  JsonText(const char* text);
  template <std::integral Number>
  JsonText(Number number) : text_(std::to_string(number)) {}
  template <class T>
  JsonText(const std::optional<T>& value) : JsonText(value ? JsonText(*value) : JsonText()) {}

  static JsonText object(std::initializer_list<Member> members = {});
  static JsonText array(std::initializer_list<JsonText> items = {});
  template <class Range>
  static JsonText array_of(const Range& items) {
    JsonText json = array();
    for (const auto& item : items) json.push(item);
    return json;
  }
  // For text that is JSON already.
  static JsonText verbatim(std::string json);

  // To an object, and to an array.
  JsonText& add(std::string_view key, const JsonText& value);
  JsonText& push(const JsonText& item);

  const std::string& text() const { return text_; }

 private:
  void insert(std::string_view before, std::string_view item);

  std::string text_;
};

struct JsonText::Member {
  std::string_view key;
  JsonText value;
};

// An object that so far has only its `type`.
inline JsonText typed(std::string_view type) { return JsonText::object({{"type", type}}); }

}  // namespace khipu::server
