#include "server/sampling_fields.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "engine/sampler.h"
#include "engine/sampling_ranges.h"
#include "jinja/json.h"
#include "server/prompt_fields.h"

namespace khipu::server {
namespace {

using jinja::Kind;
using jinja::Value;

constexpr size_t kMaxStages = 32;
constexpr size_t kMaxBreakers = 64;

void add_bias(const Value& target, const Value& amount, const Tokenizer& tokenizer, std::vector<LogitBias>& biases) {
  if (!amount.is_number() || (amount.is(Kind::kBool) && amount.truthy())) {
    fail("`logit_bias` has {} where a number or false belongs", describe_json(amount));
  }
  const float bias = amount.is(Kind::kBool) ? -INFINITY : static_cast<float>(std::clamp(amount.as_real(), -1e30, 1e30));
  for (const Token token : read_tokens(Value(jinja::List{target}), "logit_bias", tokenizer, {})) {
    biases.push_back({token, bias});
  }
}

void read_biases(const Fields& body, const Tokenizer& tokenizer, std::vector<LogitBias>& biases) {
  if (const Value map = body.any("logit_bias"); map.is(Kind::kDict)) {
    for (const auto& [key, amount] : map.entries()) {
      const std::string& text = key.bytes();
      int64_t id = 0;
      const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), id);
      const bool is_id = failure == std::errc() && end == text.data() + text.size();
      add_bias(is_id ? Value::integer(id) : key, amount, tokenizer, biases);
    }
    return;
  }
  for (const Value& pair : body.list("logit_bias")) {
    if (!pair.is(Kind::kList) || pair.items().size() != 2) fail("`logit_bias` must hold pairs of a token and a bias");
    add_bias(pair.items()[0], pair.items()[1], tokenizer, biases);
  }
}

std::vector<SamplerStage> read_stages(const Fields& body) try {
  std::string names;
  for (const std::string& name : body.texts("samplers")) names += name + ';';
  const bool has_letters = body.any("samplers").is(Kind::kString);
  std::vector<SamplerStage> stages =
      has_letters ? parse_stage_letters(body.text("samplers")) : parse_stage_names(names);
  if (stages.size() > kMaxStages) fail("there are over {}", kMaxStages);
  return stages;
} catch (const Error& error) {
  fail("`samplers`: {}", error.what());
}

// Undefined if the answer is free.
Value requested_schema(const Fields& body) {
  const Fields format = body.object("response_format");
  const std::string type = format.text("type", "text");
  if (type == "text") return body.any("json_schema");
  if (type != "json_object" && type != "json_schema") format.refuse("type", "text, json_object or json_schema");
  for (const Value& schema :
       {format.object("json_schema").any("schema"), format.any("schema"), body.any("json_schema")}) {
    if (!schema.is_absent()) return schema;
  }
  return from_json(R"({"type": "object"})", jinja::Origin::kTemplate, "");
}

}  // namespace

SamplingOptions read_sampling(const Fields& body, const Service& service) {
  SamplingOptions options = service.options.sampling;
  // As in llama-server, a value outside the range counts as the nearest one inside.
  for (const auto& [name, field, lowest, highest] : kSamplingReals) {
    options.*field = static_cast<float>(std::clamp<double>(body.number(name, options.*field), lowest, highest));
  }
  for (const auto& [name, field, lowest, highest] : kSamplingCounts) {
    options.*field = static_cast<int>(std::clamp<double>(body.count(name, options.*field, INT32_MIN), lowest, highest));
  }
  if (body.has("seed")) {
    // llama.cpp keeps a seed in 32 bits, and reads all ones as "random".
    const double whole = body.number("seed", 0);
    const Value given = body.any("seed");
    const auto seed = static_cast<uint32_t>(given.is(Kind::kInteger) ? given.as_integer()
                                                                     : static_cast<int64_t>(std::fmod(whole, 0x1p32)));
    options.seed = seed == UINT32_MAX ? std::nullopt : std::optional(seed);
  }
  options.ignore_eos = body.flag("ignore_eos", options.ignore_eos);
  if (body.has("samplers")) options.stages = read_stages(body);
  if (body.has("dry_sequence_breakers")) options.dry_sequence_breakers = body.texts("dry_sequence_breakers");
  if (options.dry_sequence_breakers.size() > kMaxBreakers)
    fail("`dry_sequence_breakers` has over {} items", kMaxBreakers);
  read_biases(body, service.tokenizer, options.logit_bias);
  return options;
}

std::optional<AnswerRule> read_rule(const Fields& body, const Service& service) {
  const Value schema = requested_schema(body);
  std::string gbnf = body.text("grammar");
  if (schema.is_absent()) return gbnf.empty() ? service.options.rule : AnswerRule{"`grammar`", std::move(gbnf)};
  if (!gbnf.empty()) fail("give a `grammar` or a JSON schema, not both");
  const char* name = body.has("json_schema") ? "`json_schema`" : "`response_format`";
  return AnswerRule{name, to_json(schema).bytes(), /*is_schema=*/true};
}

JsonText describe_settings(const SamplingOptions& sampling, const ReplyOptions& reply, const Tokenizer& tokenizer) {
  JsonText settings = JsonText::object({{"seed", sampling.seed.value_or(UINT32_MAX)},
                                        {"max_tokens", reply.max_tokens},
                                        {"n_predict", reply.max_tokens},
                                        {"ignore_eos", sampling.ignore_eos},
                                        {"stop", JsonText::array_of(reply.stop_strings)},
                                        {"n_probs", std::max(reply.odds, 0)},
                                        {"post_sampling_probs", reply.odds_after_sampling},
                                        {"dry_sequence_breakers", JsonText::array_of(sampling.dry_sequence_breakers)}});
  for (const auto& number : kSamplingReals) settings.add(number.name, sampling.*number.field);
  for (const auto& number : kSamplingCounts) settings.add(number.name, sampling.*number.field);
  JsonText stages = JsonText::array();
  for (const SamplerStage stage : sampling.stages) stages.push(stage_name(stage));
  JsonText biases = JsonText::array();
  for (const auto& [token, bias] : all_biases(sampling, tokenizer))
    biases.push(JsonText::object({{"token", token}, {"bias", bias}}));
  return settings.add("samplers", stages).add("logit_bias", biases);
}

}  // namespace khipu::server
