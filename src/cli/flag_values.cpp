#include "cli/flag_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"

namespace khipu {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

template <class T>
void parse_number(std::string_view text, T& target) {
  std::string_view digits = trimmed(text);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  const char* end = digits.data() + digits.size();
  const std::from_chars_result result = std::from_chars(digits.data(), end, target);
  if (result.ec == std::errc::result_out_of_range) fail("{} is out of range", text);
  if (result.ec != std::errc() || result.ptr != end || std::isnan(target)) {
    const char* kind = std::is_floating_point_v<T> ? "a number" : "a whole number";
    fail("expected {}{}, found \"{}\"", kind, std::is_unsigned_v<T> ? " from 0 up" : "", text);
  }
}

}  // namespace

void parse_value(std::string_view text, std::string& target) { target = text; }
void parse_value(std::string_view text, std::filesystem::path& target) { target = text; }
void parse_value(std::string_view text, int32_t& target) { parse_number(text, target); }
void parse_value(std::string_view text, int64_t& target) { parse_number(text, target); }
void parse_value(std::string_view text, uint32_t& target) { parse_number(text, target); }
void parse_value(std::string_view text, uint64_t& target) { parse_number(text, target); }
void parse_value(std::string_view text, float& target) { parse_number(text, target); }
void parse_value(std::string_view text, double& target) { parse_number(text, target); }

void parse_value(std::string_view text, bool& target) {
  target = parse_choice(text, {"on", "off", "true", "false", "1", "0", "enabled", "disabled"}) % 2 == 0;
}

uint64_t parse_size(std::string_view text) {
  double count = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), count, std::chars_format::fixed).ptr;
  std::string unit;
  for (const unsigned char letter : text.substr(end - text.data())) {
    if (letter != ' ') unit += static_cast<char>(std::toupper(letter));
  }
  const size_t prefix = unit.empty() ? std::string::npos : std::string_view("KMGT").find(unit[0]);
  if (prefix != std::string::npos) unit.erase(0, unit.ends_with("IB") ? 2 : 1);
  const double bytes = std::ldexp(count, 10 * static_cast<int>(prefix + 1));
  if (!(bytes >= 0 && bytes < 0x1p62) || (!unit.empty() && unit != "B")) {
    fail("expected a size such as 512M or 6G, found \"{}\"", text);
  }
  return static_cast<uint64_t>(bytes);
}

size_t parse_choice(std::string_view text, std::initializer_list<std::string_view> choices) {
  const auto same_letter = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  const auto* found = std::ranges::find_if(
      choices, [&](std::string_view choice) { return std::ranges::equal(choice, trimmed(text), same_letter); });
  if (found == choices.end()) fail("expected one of {}, found \"{}\"", fmt::join(choices, ", "), text);
  return found - choices.begin();
}

std::vector<std::string> split_list(std::string_view text, char separator) {
  std::vector<std::string> items;
  if (trimmed(text).empty()) return items;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    items.emplace_back(trimmed(text.substr(start, end - start)));
    start = end + 1;
  }
  return items;
}

}  // namespace khipu
