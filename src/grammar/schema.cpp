#include "grammar/schema.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "grammar/schema_keywords.h"
#include "grammar/schema_scalars.h"

namespace khipu::grammar {
namespace {

constexpr JsonLimits kLimits{.bytes = 4 * kMiB, .values = 100'000};
// Merging can make new schemas without end, each within the last.
constexpr size_t kMaxMergedBytes = 8 * kMiB;
constexpr int kMaxMergesInPlace = 64;
constexpr size_t kMaxPlaceBytes = 200;

bool has_type(const Json& value, const Json& type) {
  if (type == "integer") return value.is_number() && std::floor(value.get<double>()) == value.get<double>();
  return type == value.type_name();
}

// Without `type`, the keywords tell what its author had in mind.
Json implied_types(const Json& schema) {
  static const std::vector<std::pair<const char*, std::vector<const char*>>> kSigns = {
      {"object", {"properties", "required", "additionalProperties"}},
      {"array", {"items", "prefixItems", "minItems", "maxItems"}},
      {"string", {"pattern", "format", "minLength", "maxLength"}},
      {"number", {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}}};
  Json types = Json::array();
  for (const auto& [type, signs] : kSigns) {
    if (std::ranges::any_of(signs, [&](const char* sign) { return schema.contains(sign); })) types.push_back(type);
  }
  return types;
}

// The assertions of a schema, but for one.
Json others_than(const Json& schema, std::string_view keyword) {
  Json others = Json::object();
  for (const auto& item : schema.items()) {
    if (item.key() != keyword && is_assertion(item.key())) others[item.key()] = item.value();
  }
  return others;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view digits = text.substr(at + 1, 2);
    unsigned char byte = 0;
    const bool is_code =
        text[at] == '%' && std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() == 2;
    decoded += is_code ? static_cast<char>(byte) : text[at];
    if (is_code) at += 2;
  }
  return decoded;
}

// Each subschema is declared where it is used and compiled later, so that nothing here is recursive.
class Compiler {
 public:
  // With a style, it is lenient.
  Compiler(std::string_view text, const ArgumentStyle* style)
      : root_(parse_json(text, "it", kLimits)),
        is_lenient_(style != nullptr),
        outermost_(style != nullptr ? argument_notation(builder_, *style)
                                    : std::make_unique<LiteralNotation>(builder_, LiteralStyle())) {}

  CompiledSchema compile() && {
    const Id root = rule_for(root_, *outermost_, "#");
    for (; !pending_.empty(); pending_.pop_front()) {
      try {
        builder_.define(current().rule, body(*current().schema));
      } catch (const Error& error) {
        if (!is_lenient_) fail("at {}: {}", current().place, error.what());
        relax("the schema", error.what());
        builder_.define(current().rule, notation().any_value());
      }
    }
    return {std::move(builder_).finish(root), {warnings_.begin(), warnings_.end()}};
  }

 private:
  struct Pending {
    const Json* schema;
    Notation* notation;
    std::string place;
    Id rule;
    int merges;  // since the last step into a value
  };

  const Pending& current() const { return pending_.front(); }
  Notation& notation() const { return *current().notation; }

  Id rule_for(const Json& schema, Notation& written_in, std::string place, int merges = 0) {
    const std::pair key(&schema, &written_in);
    if (const auto known = rules_.find(key); known != rules_.end()) return known->second;
    if (place.size() > kMaxPlaceBytes)
      place = "..." + place.substr(place.find('/', place.size() - kMaxPlaceBytes / 2) + 1, kMaxPlaceBytes / 2);
    const Id rule = rules_[key] = builder_.declare("the schema at " + place);
    pending_.push_back({&schema, &written_in, std::move(place), rule, merges});
    return rule;
  }
  Id rule_within(const Json& schema, std::string_view step) {
    return rule_for(schema, notation().inner(), fmt::format("{}/{}", current().place, step));
  }
  Id rule_within_or_any(const Json& schema, const char* keyword) {
    return schema.contains(keyword) ? rule_within(schema[keyword], keyword) : notation().inner().any_value();
  }

  void relax(std::string_view keyword, std::string_view reason) {
    warnings_.insert(fmt::format("at {}, {} is not enforced: {}", current().place, keyword, reason));
  }

  // Equal schemas get one rule, which ends the merging of a recursive one.
  Id rule_for_merged(const Json& schema) {
    std::string text = schema.dump();
    merged_bytes_ += text.size();
    if (merged_bytes_ > kMaxMergedBytes || current().merges == kMaxMergesInPlace) {
      fail("combining its parts takes more than {} steps or {}. Simplify its allOf, anyOf and $ref", kMaxMergesInPlace,
           format_bytes(kMaxMergedBytes));
    }
    const auto [place, is_new] = merged_.try_emplace(std::move(text));
    if (is_new) place->second = parse_json(place->first, "the combination of its parts", kLimits);
    return rule_for(place->second, notation(), current().place, current().merges + 1);
  }

  Json merge(const Json& first, const Json& second) {
    return merged(first, second,
                  [this](const std::string& keyword) { relax(keyword, "two parts give it different values"); });
  }

  // The schema `part`, which lies at `place`, under the assertions that stand beside it.
  Id narrowed(const Json& part, std::string place, const Json& others) {
    return others.empty() ? rule_for(part, notation(), std::move(place), current().merges)
                          : rule_for_merged(merge(others, part));
  }

  Id reference(const Json& schema) {
    const auto target = schema["$ref"].get<std::string>();
    if (!target.starts_with('#')) fail("$ref may only point into this schema, not to {:.80}", target);
    const Json* found = nullptr;
    try {
      found = &root_.at(Json::json_pointer(percent_decoded(target.substr(1))));
    } catch (const Json::exception&) {
      fail("$ref points to {:.80}, where there is nothing", target);
    }
    return narrowed(*found, target, others_than(schema, "$ref"));
  }

  Id all_of(const Json& schema) {
    Json whole = others_than(schema, "allOf");
    const Json& parts = schema["allOf"];
    if (parts.size() == 1) return narrowed(parts[0], current().place + "/allOf/0", whole);
    if (parts.size() > kMaxMergesInPlace) fail("allOf is over the limit of {} parts", kMaxMergesInPlace);
    for (const Json& part : parts) whole = merge(whole, part);
    return rule_for_merged(whole);
  }

  Id any_of(const Json& schema, const char* keyword) {
    const Json others = others_than(schema, keyword);
    std::vector<Id> options;
    for (const Json& part : schema[keyword]) {
      options.push_back(narrowed(part, fmt::format("{}/{}/{}", current().place, keyword, options.size()), others));
    }
    return builder_.choice(std::move(options));
  }

  Id constant(const Json& value, Notation& written_in) {
    if (value.is_number()) return written_in.number(builder_.literal(value.dump()));
    if (value.is_string()) {
      return written_in.string([&](StringSyntax& syntax) { return syntax.text(value.get_ref<const std::string&>()); });
    }
    if (!value.is_structured()) return written_in.word(value.dump());
    Members members;
    Items items{{}, builder_.nothing(), static_cast<int>(value.size()), static_cast<int>(value.size())};
    for (const auto& item : value.items()) {
      items.leading.push_back(constant(item.value(), written_in.inner()));
      members.listed.push_back({item.key(), items.leading.back(), true});
    }
    return value.is_array() ? written_in.array(items) : written_in.object(members);
  }

  Id listed(const Json& schema, const char* keyword, const Json& values) {
    const Json types = listed_types(schema.value("type", Json::array()));
    const Json others = others_than(schema, keyword);
    for (const auto& item : others.items()) {
      if (item.key() != "type") relax(item.key(), "the values are listed");
    }
    std::vector<Id> options;
    for (const Json& value : values) {
      const bool fits =
          std::any_of(types.begin(), types.end(), [&](const Json& type) { return has_type(value, type); });
      if (fits || !schema.contains("type")) options.push_back(constant(value, notation()));
    }
    return builder_.choice(std::move(options));
  }

  Id object(const Json& schema) {
    const bool has_rule = schema.contains("additionalProperties");
    const Id other = rule_within_or_any(schema, "additionalProperties");
    auto unlisted = schema.value("required", std::set<std::string>());
    std::vector<Member> members;
    if (schema.contains("properties")) {
      for (const auto& item : schema["properties"].items()) {
        members.push_back(
            {item.key(), rule_within(item.value(), "properties/" + item.key()), unlisted.erase(item.key()) > 0});
      }
    }
    for (const std::string& name : unlisted) members.push_back({name, other, true});
    // The standard allows more properties unless told otherwise, but who lists some seldom wants a model to add more.
    const bool is_open = has_rule ? schema["additionalProperties"] != false : !schema.contains("properties");
    return notation().object({std::move(members), is_open ? std::optional(other) : std::nullopt});
  }

  Id array(const Json& schema) {
    // Before 2020, a list in `items` was what prefixItems is now.
    const bool is_old = schema.contains("items") && schema["items"].is_array();
    const char* leading_keyword = is_old ? "items" : "prefixItems";
    const char* rest_keyword = is_old ? "additionalItems" : "items";
    std::vector<Id> leading;
    for (size_t index = 0; schema.contains(leading_keyword) && index < schema[leading_keyword].size(); ++index) {
      leading.push_back(rule_within(schema[leading_keyword][index], fmt::format("{}/{}", leading_keyword, index)));
    }
    return notation().array({std::move(leading), rule_within_or_any(schema, rest_keyword),
                             count_or(schema, "minItems", 0), count_or(schema, "maxItems", kUnbounded)});
  }

  Id of_type(const Json& schema, const std::string& type) {
    if (type == "object") return object(schema);
    if (type == "array") return array(schema);
    if (type == "string")
      return notation().string([&](StringSyntax& syntax) { return scalars_.contents(schema, syntax); });
    if (type == "integer") return notation().number(scalars_.integer(schema));
    if (type == "number") return notation().number(scalars_.number(schema));
    if (type == "boolean") return builder_.choice({notation().word("true"), notation().word("false")});
    if (type == "null") return notation().word("null");
    fail("the type {:.40} is none of object, array, string, integer, number, boolean and null", type);
  }

  Id body(const Json& schema) {
    check_keywords(schema);
    if (schema.is_boolean()) return schema == true ? notation().any_value() : builder_.nothing();
    if (schema.contains("$ref")) return reference(schema);
    if (schema.contains("allOf")) return all_of(schema);
    if (schema.contains("anyOf")) return any_of(schema, "anyOf");
    if (schema.contains("oneOf")) {
      if (schema["oneOf"].size() > 1) relax("oneOf", "a value may fit several of its schemas");
      return any_of(schema, "oneOf");
    }
    if (schema.contains("const")) return listed(schema, "const", Json::array({schema["const"]}));
    if (schema.contains("enum")) return listed(schema, "enum", schema["enum"]);

    for (const auto& item : schema.items()) {
      const bool is_idle = item.key() == "uniqueItems" && item.value() == false;
      if (is_assertion(item.key()) && !is_enforced(item.key()) && !is_idle) relax(item.key(), "it is not supported");
    }
    const Json types = schema.contains("type") ? listed_types(schema["type"]) : implied_types(schema);
    if (types.empty() && !schema.contains("type")) return notation().any_value();
    std::vector<Id> options;
    for (const std::string& type : types.get<std::set<std::string>>()) options.push_back(of_type(schema, type));
    return builder_.choice(std::move(options));
  }

  const Json root_;
  const bool is_lenient_;
  Builder builder_;
  const std::unique_ptr<Notation> outermost_;
  ScalarRules scalars_{builder_, [this](std::string_view keyword, std::string_view reason) { relax(keyword, reason); }};
  std::deque<Pending> pending_;
  std::map<std::pair<const Json*, Notation*>, Id> rules_;
  std::map<std::string, Json> merged_;  // by their text
  size_t merged_bytes_ = 0;
  std::set<std::string> warnings_;
};

}  // namespace

CompiledSchema compile_schema(std::string_view json_text) { return Compiler(json_text, nullptr).compile(); }

CompiledSchema compile_arguments(std::string_view json_text, const ArgumentStyle& style) try {
  return Compiler(json_text, &style).compile();
} catch (const Error& error) {
  return {Compiler("true", &style).compile().grammar, {fmt::format("the schema is not enforced: {}", error.what())}};
}

}  // namespace khipu::grammar
