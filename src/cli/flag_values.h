// Between the text of a flag and its value. A parser takes the whole text or throws an Error that quotes it.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace khipu {

void parse_value(std::string_view text, std::string& target);
void parse_value(std::string_view text, std::filesystem::path& target);
void parse_value(std::string_view text, bool& target);  // 1/0, true/false, on/off, enabled/disabled
void parse_value(std::string_view text, int32_t& target);
void parse_value(std::string_view text, int64_t& target);
void parse_value(std::string_view text, uint32_t& target);
void parse_value(std::string_view text, uint64_t& target);
void parse_value(std::string_view text, float& target);  // never NaN
void parse_value(std::string_view text, double& target);

template <class T>
void parse_value(std::string_view text, std::optional<T>& target) {
  parse_value(text, target.emplace());
}

template <class T>
T parse_as(std::string_view text) {
  T value{};
  parse_value(text, value);
  return value;
}

// "512M", "1.5G", "6GiB": powers of 1,024. A bare number is bytes.
uint64_t parse_size(std::string_view text);

// The index of `text` among `choices`.
size_t parse_choice(std::string_view text, std::initializer_list<std::string_view> choices);

// The items of "1, 2,3", without the blanks around them. Blank text has none.
std::vector<std::string> split_list(std::string_view text, char separator = ',');

// A default as the help shows it. Empty for none.
template <class T>
std::string show_value(const T& value) {
  return fmt::format("{}", value);
}

inline std::string show_value(const std::filesystem::path& value) { return value.string(); }

template <class T>
std::string show_value(const std::optional<T>& value) {
  return value ? show_value(*value) : "";
}

template <class T>
std::string show_value(const std::vector<T>& values) {
  std::string text;
  for (const T& value : values) text += (text.empty() ? "" : ",") + show_value(value);
  return text;
}

}  // namespace khipu
