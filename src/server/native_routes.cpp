// llama-server's own /completion and /infill.
#include "jinja/json.h"
#include "server/dialect.h"
#include "server/prompt_fields.h"
#include "server/routes.h"
#include "server/sampling_fields.h"

namespace khipu::server {
namespace {

using Kind = ReplyPart::Kind;

constexpr size_t kMaxResponseFields = 64;

// "generation_settings/seed" names a field within another.
JsonText only_fields(const JsonText& object, std::span<const std::string> paths) {
  const jinja::Value all = from_json(object.text(), jinja::Origin::kTemplate, "the answer");
  JsonText chosen = JsonText::object();
  for (const std::string& path : paths) {
    jinja::Value value = all;
    for (size_t begin = 0, end = 0; end != std::string::npos; begin = end + 1) {
      end = path.find('/', begin);
      value = value.field(path.substr(begin, end - begin));
    }
    if (!value.is(jinja::Kind::kUndefined)) chosen.add(path, JsonText::verbatim(to_json(value).bytes()));
  }
  return chosen;
}

class NativeDialect final : public Dialect {
 public:
  NativeDialect(const Call& call, Order order)
      : Dialect(call, std::move(order)),
        with_tokens_(call.body.flag("return_tokens")),
        fields_(call.body.texts("response_fields")) {
    if (fields_.size() > kMaxResponseFields) fail("`response_fields` has over {} items", kMaxResponseFields);
  }

  JsonText whole(std::span<const Choice> choices) override {
    if (choices.size() == 1) return result(choices[0]);
    JsonText results = JsonText::array();
    for (const Choice& choice : choices) results.push(result(choice));
    return results;
  }

  void waiting(const Choice& choice, Events& events) override { gained(choice, {}, events); }

  void gained(const Choice& choice, const Progress& progress, Events& events) override {
    JsonText chunk = piece(choice, progress, /*with_tokens=*/true);
    add_progress(chunk.add("stop", false), choice.counts);
    events.add(chunk);
  }

  void ended(const Choice& choice, Events& events) override { events.add(result(choice)); }

 private:
  JsonText piece(const Choice& choice, const Progress& progress, bool with_tokens) const {
    JsonText object =
        JsonText::object({{"index", choice.index},
                          {"content", progress.text(Kind::kAnswer)},
                          {"tokens", with_tokens ? JsonText::array_of(progress.tokens) : JsonText::array()},
                          {"id_slot", choice.slot},
                          {"tokens_predicted", choice.counts.generated_tokens},
                          {"tokens_evaluated", choice.counts.prompt_tokens}});
    if (!progress.odds.empty()) object.add("completion_probabilities", describe_odds(progress.odds));
    return object;
  }

  JsonText result(const Choice& choice) const {
    const ReplyCounts& counts = choice.counts;
    const Progress nothing;
    JsonText object = piece(choice, order_.stream ? nothing : choice.whole, with_tokens_);
    object.add("stop", true)
        .add("stop_type", choice.is_cut()                       ? "limit"
                          : choice.end == ReplyEnd::kStopString ? "word"
                                                                : "eos")
        .add("stopping_word", choice.stop_string)
        .add("truncated", choice.end == ReplyEnd::kContextFull)
        .add("has_new_line", choice.whole.text(Kind::kAnswer).find('\n') != std::string::npos)
        .add("tokens_cached", counts.prompt_tokens + std::max(counts.generated_tokens - 1, 0))
        .add("model", service_.name())
        .add("prompt",
             service_.tokenizer.detokenize(order_.prompts[choice.index / order_.copies].tokens, /*special=*/true))
        .add("generation_settings", describe_settings(order_.sampling, order_.reply, service_.tokenizer));
    add_report(object, counts);
    return fields_.empty() ? object : only_fields(object, fields_);
  }

  bool with_tokens_;
  std::vector<std::string> fields_;
};

}  // namespace

std::unique_ptr<Answer> complete(const Call& call) {
  return answer_in(std::make_unique<NativeDialect>(call, read_text_order(call.body, call.service)), call);
}

std::unique_ptr<Answer> infill(const Call& call) {
  const Service& service = call.service;
  const Fields& body = call.body;
  if (!service.infill.is_supported()) {
    throw HttpError(501, "Infill is not supported by this model: it has no tokens for a prefix, a suffix and a middle");
  }
  Order order = read_order(body, service);
  const auto tokens = [&](std::string_view name) {
    body.require(name);
    return read_tokens(body.any(name), name, service.tokenizer, {});
  };
  const int context = service.engine.context_length();
  const int near = std::min(service.options.infill_tokens, context);
  InfillRequest request{.prefix = tokens("input_prefix"),
                        .suffix = tokens("input_suffix"),
                        .line = body.has("prompt") ? tokens("prompt") : std::vector<Token>(),
                        .near_tokens = near,
                        .file_tokens = context - near - 2 * std::clamp(order.reply.max_tokens, 0, context / 2),
                        .suffix_first = service.options.infill_suffix_first};
  for (const Fields& file : body.objects("input_extra")) {
    file.require("text");
    request.files.push_back({file.text("filename", "tmp"), file.text("text")});
  }
  order.prompts.push_back(plain_prompt(service.infill(request), service.tokenizer));
  return answer_in(std::make_unique<NativeDialect>(call, std::move(order)), call);
}

}  // namespace khipu::server
