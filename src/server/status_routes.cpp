// Routes that tell what is loaded and what is going on.
#include "server/routes.h"
#include "server/sampling_fields.h"
#include "tokenizer/tokenizer.h"

namespace khipu::server {
namespace {

// llama.cpp's numbers.
int vocabulary_type(const Metadata& metadata) {
  const auto name = metadata.get_or<std::string>("tokenizer.ggml.model", "");
  return name == "llama" ? 1 : name == "bert" ? 3 : name == "t5" ? 4 : 2;
}

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
}

}  // namespace

Output health(Service& /*service*/, const HttpRequest& /*request*/, uint64_t /*owner*/) {
  return {R"({"status":"ok"})"};
}

Output models(Service& service, const HttpRequest& /*request*/, uint64_t /*owner*/) {
  const Model& model = service.model;
  const JsonText meta = JsonText::object({{"vocab_type", vocabulary_type(model.metadata())},
                                          {"n_vocab", service.tokenizer.size()},
                                          {"n_ctx", service.engine.context_length()},
                                          {"n_ctx_train", model.trained_context_length()},
                                          {"n_embd", model.network().main().hidden_width()},
                                          {"n_params", model.parameters()},
                                          {"size", model.weight_bytes()}});
  const JsonText tags = JsonText::array_of(service.options.tags);
  const JsonText entry = JsonText::object({{"id", service.name()},
                                           {"object", "model"},
                                           {"created", service.started},
                                           {"owned_by", "llamacpp"},  // clients switch on features by it
                                           {"aliases", JsonText::array_of(service.options.aliases)},
                                           {"tags", tags},
                                           {"meta", meta}});
  const JsonText for_ollama = JsonText::object({{"name", service.name()},
                                                {"model", service.name()},
                                                {"type", "model"},
                                                {"tags", tags},
                                                {"capabilities", JsonText::array({"completion"})},
                                                {"details", JsonText::object({{"format", "gguf"}})}});
  return json_output(JsonText::object(
      {{"object", "list"}, {"data", JsonText::array({entry})}, {"models", JsonText::array({for_ollama})}}));
}

Output properties(Service& service, const HttpRequest& /*request*/, uint64_t /*owner*/) {
  const TemplateSource& source = service.chat_template.source();
  const MessageForm& form = service.chat_template.form();
  const auto spells = [&](std::string_view word) { return source.text.find(word) != std::string::npos; };
  const ServiceOptions& options = service.options;
  const JsonText defaults =
      JsonText::object({{"n_ctx", service.engine.context_length()},
                        {"params", describe_settings(options.sampling, options.reply, service.tokenizer)}});
  const JsonText abilities =
      JsonText::object({{"supports_system_role", form.system_role},
                        {"supports_string_content", form.string_content},
                        {"supports_typed_content", form.content_parts},
                        {"supports_tools", spells("tools")},
                        {"supports_tool_calls", service.chat_template.call_format().has_value()}});
  return json_output(JsonText::object({{"default_generation_settings", defaults},
                                       {"total_slots", service.slots.size()},
                                       {"model_path", service.model.file().source()},
                                       {"model_alias", service.name()},
                                       {"chat_template", source.text},
                                       {"chat_template_caps", abilities},
                                       {"bos_token", source.bos_token},
                                       {"eos_token", source.eos_token},
                                       {"modalities", JsonText::object({{"vision", false}, {"audio", false}})},
                                       {"build_info", Service::build()},
                                       {"is_sleeping", false},
                                       {"endpoint_slots", options.slots},
                                       {"endpoint_props", false},
                                       {"endpoint_metrics", options.metrics}}));
}

Output list_slots(Service& service, const HttpRequest& request, uint64_t owner) {
  if (!service.options.slots)
    throw HttpError(501, "This server does not support slots endpoint. Start it with `--slots`");
  if (!request.parameter("fail_on_no_slot").empty() && service.slots.all_busy())
    throw HttpError(503, "no slot available");
  return json_output(service.slots.describe(owner, service.engine.context_length(), service.engine.drafts()));
}

Output metrics(Service& service, const HttpRequest& /*request*/, uint64_t /*owner*/) {
  if (!service.options.metrics) {
    throw HttpError(501, "This server does not support metrics endpoint. Start it with `--metrics`");
  }
  const EngineStats stats = service.engine.stats();
  const MemoryPlan& plan = service.engine.memory_plan();
  std::string text;
  const auto add = [&](std::string_view type, std::string_view name, auto value, std::string_view help) {
    text += heading(name, type, help) + fmt::format("{} {}\n", name, value);
  };
  const auto counter = [&](auto... parts) { add("counter", parts...); };
  const auto gauge = [&](auto... parts) { add("gauge", parts...); };
  counter("llamacpp:prompt_tokens_total", stats.computed_tokens, "Prompt tokens computed.");
  counter("llamacpp:prompt_tokens_cached_total", stats.reused_tokens, "Prompt tokens reused.");
  counter("llamacpp:prompt_seconds_total", stats.prompt_seconds, "Time that requests spent on their prompts.");
  counter("llamacpp:tokens_predicted_total", stats.generated_tokens, "Tokens generated.");
  counter("llamacpp:tokens_predicted_seconds_total", stats.generation_seconds, "Time that requests spent on replies.");
  counter("llamacpp:n_decode_total", stats.steps, "Steps run.");
  counter("llamacpp:n_tokens_max", stats.longest_sequence, "Tokens in the longest sequence.");
  counter("llamacpp:spec_decode_num_draft_tokens_total", stats.drafted_tokens, "Tokens drafted.");
  counter("llamacpp:spec_decode_num_accepted_tokens_total", stats.accepted_drafts, "Drafted tokens that were right.");
  counter("llamacpp:spec_decode_num_drafts_total", stats.verified_drafts, "Runs of drafted tokens.");
  gauge("llamacpp:prompt_tokens_seconds", ratio(stats.computed_tokens, stats.prompt_seconds), "Mean speed of prompts.");
  gauge("llamacpp:predicted_tokens_seconds", ratio(stats.generated_tokens, stats.generation_seconds),
        "Mean speed of replies.");
  gauge("llamacpp:requests_processing", stats.running, "Requests running.");
  gauge("llamacpp:requests_deferred", stats.waiting, "Requests waiting or paused.");
  gauge("llamacpp:n_busy_slots_per_decode", ratio(stats.sequences_in_steps, stats.steps), "Mean sequences in a step.");

  counter("khipu:cache_hits_total", stats.misses[0], "Requests that repeated or extended a retained text.");
  text += heading("khipu:cache_misses_total", "counter", "Other requests, by reason.");
  for (size_t kind = 1; kind < stats.misses.size(); ++kind) {
    text += fmt::format("khipu:cache_misses_total{{reason=\"{}\"}} {}\n", Miss::kNames[kind], stats.misses[kind]);
  }
  counter("khipu:requests_paused_total", stats.pauses, "Times that a request gave way.");
  gauge("khipu:cache_bytes", stats.cache_bytes, "Rows and states in memory, of running requests too.");
  gauge("khipu:cache_limit_bytes", plan.all_rows, "The share of the memory limit that they may have, and of any GPU.");
  gauge("khipu:memory_bytes", plan.limit - plan.cache + std::min<size_t>(stats.cache_bytes, plan.cache),
        "The same, with all the fixed shares.");
  gauge("khipu:memory_limit_bytes", plan.limit, "The memory limit.");
  gauge("khipu:mapped_weights_bytes", plan.mapped_weights, "Weights that are read from the file, beside the limit.");
  gauge("khipu:disk_cache_bytes", stats.disk_bytes, "The disk cache, of all models, at its last use.");
  counter("khipu:disk_written_bytes_total", stats.disk_written_bytes, "Bytes written to the disk cache.");
  counter("khipu:disk_read_tokens_total", stats.disk_read_tokens, "Prompt tokens resumed from the disk cache.");
  return {text, 200, "text/plain; version=0.0.4", {{"Process-Start-Time-Unix", std::to_string(service.started)}}};
}

}  // namespace khipu::server
