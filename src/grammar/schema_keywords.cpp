#include "grammar/schema_keywords.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"

namespace khipu::grammar {
namespace {

bool is_schema(const Json& value) { return value.is_object() || value.is_boolean(); }
bool is_texts(const Json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_string));
}

struct Kind {
  const char* name;
  bool (*fits)(const Json& value);
};

const std::map<std::string_view, Kind>& enforced_keywords() {
  static const auto keywords = [] {
    std::map<std::string_view, Kind> all;
    const auto add = [&](std::initializer_list<std::string_view> names, Kind kind) {
      for (const std::string_view name : names) all.emplace(name, kind);
    };
    add({"const"}, {"a value", [](const Json&) { return true; }});
    add({"$ref", "pattern", "format"}, {"a string", [](const Json& value) { return value.is_string(); }});
    add({"type"},
        {"a name or a list of names", [](const Json& value) { return value.is_string() || is_texts(value); }});
    add({"required"}, {"a list of names", is_texts});
    add({"enum", "allOf", "anyOf", "oneOf", "prefixItems"},
        {"a list", [](const Json& value) { return value.is_array(); }});
    add({"properties"}, {"an object", [](const Json& value) { return value.is_object(); }});
    add({"additionalProperties", "additionalItems"}, {"a schema", is_schema});
    add({"items"}, {"a schema", [](const Json& value) { return is_schema(value) || value.is_array(); }});
    add({"minimum", "maximum"}, {"a number", [](const Json& value) { return value.is_number(); }});
    // In draft 4 these are flags on the two above.
    add({"exclusiveMinimum", "exclusiveMaximum"},
        {"a number", [](const Json& value) { return value.is_number() || value.is_boolean(); }});
    add({"minLength", "maxLength", "minItems", "maxItems"},
        {"a count", [](const Json& value) { return value.is_number() && value.get<double>() >= 0; }});
    return all;
  }();
  return keywords;
}

Json both(const Json& first, const Json& second) {
  if (first == true || second == true) return first == true ? second : first;
  return {{"allOf", Json::array({first, second})}};
}

Json common_types(const Json& first, const Json& second) {
  Json common = Json::array();
  for (const Json& left : listed_types(first)) {
    for (const Json& right : listed_types(second)) {
      if (left == right) common.push_back(left);
      if (std::set{left, right} == std::set<Json>{"integer", "number"}) common.push_back("integer");
    }
  }
  return common;
}

// A property that only one names is still subject to the other's additionalProperties.
Json merged_properties(const Json& first, const Json& second) {
  const auto rule_for = [](const Json& schema, const std::string& name) {
    const bool is_named = schema.contains("properties") && schema["properties"].contains(name);
    return is_named ? schema["properties"][name] : schema.value("additionalProperties", Json(true));
  };
  Json all = Json::object();
  for (const Json* schema : {&first, &second}) {
    if (!schema->contains("properties")) continue;
    for (const auto& property : (*schema)["properties"].items()) {
      all[property.key()] = both(rule_for(first, property.key()), rule_for(second, property.key()));
    }
  }
  return all;
}

// False if the two values cannot be joined.
bool join(Json& result, const std::string& keyword, const Json& added) {
  Json& kept = result[keyword];
  if (keyword == "type") {
    kept = common_types(kept, added);
  } else if (keyword == "required" || keyword == "allOf") {
    kept.insert(kept.end(), added.begin(), added.end());
  } else if (keyword == "$ref" || keyword == "anyOf" || keyword == "oneOf") {
    result["allOf"].push_back({{keyword, added}});
  } else if ((keyword == "items" || keyword == "additionalProperties") && is_schema(kept) && is_schema(added)) {
    kept = both(kept, added);
  } else if (keyword != "const" && is_enforced(keyword) && kept.is_number() && added.is_number()) {
    kept = keyword.starts_with("min") || keyword == "exclusiveMinimum" ? std::max(kept, added) : std::min(kept, added);
  } else {
    return keyword == "properties";
  }
  return true;
}

}  // namespace

bool is_enforced(std::string_view keyword) { return enforced_keywords().contains(keyword); }

bool is_assertion(std::string_view keyword) {
  static const std::set<std::string_view> kOthers = {"$dynamicRef",
                                                     "$recursiveRef",
                                                     "contains",
                                                     "dependencies",
                                                     "dependentRequired",
                                                     "dependentSchemas",
                                                     "if",
                                                     "maxProperties",
                                                     "minProperties",
                                                     "multipleOf",
                                                     "not",
                                                     "patternProperties",
                                                     "propertyNames",
                                                     "unevaluatedItems",
                                                     "unevaluatedProperties",
                                                     "uniqueItems"};
  return is_enforced(keyword) || kOthers.contains(keyword);
}

void check_keywords(const Json& schema) {
  if (!is_schema(schema)) fail("a schema must be an object, true or false, not {:.40}", schema.dump());
  if (schema.is_boolean()) return;
  for (const auto& item : schema.items()) {
    const auto known = enforced_keywords().find(item.key());
    if (known == enforced_keywords().end() || known->second.fits(item.value())) continue;
    fail("{} must be {}, not {:.40}", item.key(), known->second.name, item.value().dump());
  }
}

Json listed_types(const Json& type) { return type.is_array() ? type : Json::array({type}); }

Json merged(const Json& first, const Json& second, const std::function<void(const std::string& keyword)>& dropped) {
  check_keywords(first);
  check_keywords(second);
  if (first == false || second == false) return false;
  if (first == true || second == true) return both(first, second);
  Json result = first;
  for (const auto& item : second.items()) {
    if (!is_assertion(item.key())) continue;
    if (!result.contains(item.key())) {
      result[item.key()] = item.value();
    } else if (result[item.key()] != item.value() && !join(result, item.key(), item.value())) {
      dropped(item.key());
    }
  }
  if (result.contains("properties")) result["properties"] = merged_properties(first, second);
  // `items` covers only what follows its own schema's prefixItems.
  const auto is_uncovered = [&](const Json& one) { return one.contains("items") && !one.contains("prefixItems"); };
  if (result.contains("prefixItems") && (is_uncovered(first) || is_uncovered(second))) dropped("items");
  return result;
}

}  // namespace khipu::grammar
