#include "grammar/schema_scalars.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "grammar/pattern.h"

namespace khipu::grammar {
namespace {

// Empty for a format that has none here.
std::string pattern_of(const std::string& format) {
  // February 29 is left to the years that 4 divides, less the centuries that 400 does not.
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  const std::string date =
      R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
      R"(|([1-9]\d)" +
      by_four + "|" + by_four + "00)-02-29)";
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = minute + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + minute + ")";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::map<std::string, std::string> patterns = {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"uuid", R"([\da-fA-F]{8}(-[\da-fA-F]{4}){3}-[\da-fA-F]{12})"},
      {"ipv4", octet + R"((\.)" + octet + "){3}"},
      {"email", R"([\w+-]+(\.[\w+-]+)*@([a-zA-Z\d]+(-+[a-zA-Z\d]+)*\.)+[a-zA-Z]{2,20})"}};
  return patterns.contains(format) ? "^" + patterns.at(format) + "$" : "";
}

// A lower bound, or with a `sign` of -1 the negative of an upper one.
struct Bound {
  Bound(const Json& schema, const char* inclusive, const char* exclusive, int sign) {
    if (schema.contains(inclusive)) value = sign * schema[inclusive].get<double>();
    const Json other = schema.value(exclusive, Json(false));
    is_open = other.is_boolean() ? other.get<bool>() : sign * other.get<double>() >= value;
    if (is_open && other.is_number()) value = sign * other.get<double>();
  }

  static int64_t clamped(double whole) {
    constexpr auto kLargest = static_cast<double>(NumberSyntax::kLargest);
    return std::isinf(whole) ? -NumberSyntax::kNoBound
                             : static_cast<int64_t>(std::clamp(whole, -kLargest, kLargest + 1));
  }
  int64_t first_integer() const { return clamped(is_open ? std::floor(value) + 1 : std::ceil(value)); }

  // A double tells billionths apart only in a small number.
  bool has_decimals() const { return value != std::floor(value) && std::abs(value) < 1e6; }
  int64_t first_billionth() const {
    const int64_t nearest = std::llround(std::clamp(value, -1e7, 1e7) * NumberSyntax::kBillion);
    const double spelled = static_cast<double>(nearest) / NumberSyntax::kBillion;
    return nearest + (spelled < value || (is_open && spelled == value) ? 1 : 0);
  }

  double value = -INFINITY;
  bool is_open = false;
};

Bound lower_bound_of(const Json& schema) { return {schema, "minimum", "exclusiveMinimum", 1}; }
Bound upper_bound_of(const Json& schema) { return {schema, "maximum", "exclusiveMaximum", -1}; }

}  // namespace

int count_or(const Json& schema, const char* keyword, int usual) {
  return schema.contains(keyword) ? static_cast<int>(std::min<double>(schema[keyword].get<double>(), kUnbounded))
                                  : usual;
}

std::optional<Id> ScalarRules::patterned(const Json& schema, StringSyntax& syntax) {
  const bool has_pattern = schema.contains("pattern");
  const std::string pattern =
      has_pattern ? schema["pattern"].get<std::string>() : pattern_of(schema.value("format", ""));
  if (schema.contains("format") && (has_pattern || pattern.empty())) {
    relax_("format", has_pattern ? "there is a pattern too" : "this one is not known");
  }
  if (pattern.empty()) return std::nullopt;
  try {
    const std::pair key(pattern, &syntax);
    if (!patterns_.contains(key)) patterns_.emplace(key, strings_matching(pattern, builder_, syntax));
    return patterns_.at(key);
  } catch (const Error& error) {
    relax_("pattern", error.what());
    return std::nullopt;
  }
}

Id ScalarRules::contents(const Json& schema, StringSyntax& syntax) {
  const std::optional<Id> matching = patterned(schema, syntax);
  for (const char* keyword : {"minLength", "maxLength"}) {
    if (matching && schema.contains(keyword)) relax_(keyword, "there is a pattern or a format too");
  }
  if (matching) return *matching;
  const int least = count_or(schema, "minLength", 0);
  // The closing marker would be counted among the characters.
  if (least > 0 && syntax.is_raw()) relax_("minLength", "this model writes strings without escapes");
  return builder_.repeat(syntax.any_character(), syntax.is_raw() ? 0 : least,
                         count_or(schema, "maxLength", kUnbounded));
}

Id ScalarRules::integer(const Json& schema) {
  return numbers_.integer(lower_bound_of(schema).first_integer(), -upper_bound_of(schema).first_integer());
}

Id ScalarRules::number(const Json& schema) {
  const Bound lower = lower_bound_of(schema);
  const Bound upper = upper_bound_of(schema);
  if (std::isinf(lower.value) && std::isinf(upper.value)) return numbers_.any();
  const Id zeros = builder_.sequence({builder_.literal("."), builder_.repeat(builder_.literal("0"), 1, 6)});
  const int64_t above = Bound::clamped(std::ceil(lower.value)), below = -Bound::clamped(std::ceil(upper.value));
  std::vector<Id> options = {builder_.sequence({integer(schema), builder_.optional(zeros)}),
                             numbers_.fraction(above, below)};
  // What lies between a bound and the nearest whole number within it.
  const int64_t least = lower.first_billionth(), most = -upper.first_billionth();
  if (lower.has_decimals()) {
    options.push_back(numbers_.billionths(least, std::min(most, above * NumberSyntax::kBillion - 1)));
  }
  if (upper.has_decimals()) {
    options.push_back(numbers_.billionths(std::max(least, below * NumberSyntax::kBillion + 1), most));
  }
  return builder_.choice(std::move(options));
}

}  // namespace khipu::grammar
