// A request, and the events of its reply. No thread waits for those: the engine wakes the event loop.
#include "callback.h"
#include "glue.h"

namespace addon {
namespace {

struct Reply {
  explicit Reply(const Napi::Value& on_news) : wake(on_news, /*keeps_node_running=*/true) {}

  Callback wake;
  // It goes first, after which nothing calls `wake`.
  std::unique_ptr<khipu_reply, decltype(&khipu_reply_free)> own{nullptr, khipu_reply_free};
};

khipu_sampler_options read_sampler(const khipu_model* model, const Options& given) {
  khipu_sampler_options options{.struct_size = sizeof options};
  check(khipu_sampler_defaults(model, &options));
  given.read("seed", options.seed);
  given.read("temperature", options.temperature);
  given.read("dynatemp_range", options.dynatemp_range);
  given.read("dynatemp_exponent", options.dynatemp_exponent);
  given.read("top_k", options.top_k);
  given.read("top_p", options.top_p);
  given.read("min_p", options.min_p);
  given.read("typ_p", options.typical_p);
  given.read("typical_p", options.typical_p);
  given.read("top_n_sigma", options.top_n_sigma);
  given.read("xtc_probability", options.xtc_probability);
  given.read("xtc_threshold", options.xtc_threshold);
  given.read("penalty_last_n", options.repeat_last_n);
  given.read("penalty_repeat", options.repeat_penalty);
  given.read("penalty_present", options.presence_penalty);
  given.read("penalty_freq", options.frequency_penalty);
  given.read("dry_multiplier", options.dry_multiplier);
  given.read("dry_base", options.dry_base);
  given.read("dry_allowed_length", options.dry_allowed_length);
  given.read("dry_penalty_last_n", options.dry_penalty_last_n);
  given.read("dry_sequence_breakers", options.dry_breakers, options.dry_breaker_count);
  given.read("mirostat", options.mirostat);
  given.read("mirostat_tau", options.mirostat_tau);
  given.read("mirostat_eta", options.mirostat_eta);
  given.read("ignore_eos", options.ignore_eos);
  given.read("biasedTokens", options.biased_tokens, options.bias_count);
  given.read("biases", options.biases);
  return options;
}

khipu_request read_request(const Options& given, Storage& storage) {
  khipu_request request{.struct_size = sizeof request};
  given.read("tokens", request.tokens, request.token_count);
  if (given.has("chat"))
    (given.has("tokens") ? request.read_as : request.chat) = storage.keep(std::vector{given.object("chat").chat()});
  given.read("maxTokens", request.max_tokens);
  given.read("promptOnly", request.prompt_only);
  given.read("stop", request.stop_strings, request.stop_count);
  given.read("grammar", request.grammar);
  given.read("json_schema", request.json_schema);
  given.read("owner", request.owner);
  given.read("toolChoice", request.tool_choice);
  given.read("singleCall", request.single_call);
  request.limits_reasoning = given.has("thinking_budget_tokens");
  given.read("thinking_budget_tokens", request.reasoning_tokens);
  given.read("n_probs", request.odds);
  return request;
}

Napi::Value submit(const Napi::CallbackInfo& call) {
  Storage storage;
  const Options given(call[2], storage);
  khipu_request request = read_request(given, storage);
  request.sampler = storage.keep(std::vector{read_sampler(unwrap<khipu_model>(call[0]).get(), given)});
  const auto reply = std::make_shared<Reply>(call[3]);
  request.wake = [](void* wake) { static_cast<const Callback*>(wake)->call(); };
  request.wake_data = &reply->wake;
  return in_background(call.Env(), [engine = unwrap<khipu_engine>(call[1]), storage, request, reply]() -> Finish {
    khipu_reply* made = nullptr;
    check(khipu_engine_submit(engine.get(), &request, &made));
    reply->own.reset(made);
    return [reply](Napi::Env env) { return wrap(env, reply); };
  });
}

Napi::Value calls_of(Napi::Env env, khipu_reply* reply, size_t count) {
  Napi::Array calls = Napi::Array::New(env);
  for (uint32_t index = 0; index < count; ++index) {
    khipu_call own{.struct_size = sizeof own};
    check(khipu_reply_get_call(reply, index, &own));
    Napi::Object object = Napi::Object::New(env);
    object["name"] = own.name;
    object["id"] = own.id;
    object["arguments"] = own.arguments;
    calls[index] = object;
  }
  return calls;
}

Napi::Value next_event(const Napi::CallbackInfo& call) {
  const Napi::Env env = call.Env();
  khipu_reply* reply = unwrap<Reply>(call[0])->own.get();
  khipu_event event{.struct_size = sizeof event};
  check(khipu_reply_next(reply, 0, &event));
  if (event.kind == KHIPU_EVENT_NONE) return env.Undefined();
  Napi::Object object = object_of(env, {{"token", event.token},
                                        {"end", event.end},
                                        {"promptTokens", event.prompt_tokens},
                                        {"reusedTokens", event.reused_tokens},
                                        {"computedTokens", event.computed_tokens},
                                        {"promptSeconds", event.prompt_seconds},
                                        {"generationSeconds", event.generation_seconds}});
  object["text"] = Napi::String::New(env, event.text, event.text_length);
  object["reasoning"] = Napi::String::New(env, event.reasoning, event.reasoning_length);
  if (event.end == KHIPU_END_STOP_STRING) object["stopString"] = event.stop_string;
  if (event.call_count > 0) object["calls"] = calls_of(env, reply, event.call_count);
  if (event.likely_count > 0) {
    object["likelyTokens"] = to_value(env, std::vector(event.likely_tokens, event.likely_tokens + event.likely_count));
    object["logProbabilities"] =
        to_value(env, std::vector(event.log_probabilities, event.log_probabilities + event.likely_count));
  }
  return object;
}

// It is quick, so it needs no thread. The reply is cancelled if it has not ended.
Napi::Value free_reply(const Napi::CallbackInfo& call) {
  handle_in(call[0]).reset();
  return call.Env().Undefined();
}

}  // namespace

void add_reply_calls(Napi::Object exports) {
  add_call(exports, "submit", submit);
  add_call(exports, "nextEvent", next_event);
  add_call(exports, "freeReply", free_reply);
}

}  // namespace addon
