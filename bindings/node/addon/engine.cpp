// An engine, and its work other than replies.
#include "glue.h"

namespace addon {
namespace {

khipu_engine_info info_of(const khipu_engine* engine) {
  khipu_engine_info info{.struct_size = sizeof info};
  check(khipu_engine_get_info(engine, &info));
  return info;
}

khipu_context_options read_context(const Options& given) {
  khipu_context_options options{.struct_size = sizeof options};
  given.read("n_ctx", options.context_length);
  given.read("n_ubatch", options.step_tokens);
  given.read("n_threads", options.threads);
  given.read("rope_freq_base", options.rope_frequency_base);
  given.read("rope_freq_scale", options.rope_frequency_scale);
  given.read("cache_type_k", options.key_type);
  given.read("cache_type_v", options.value_type);
  return options;
}

Napi::Value create_engine(const Napi::CallbackInfo& call) {
  Storage storage;
  const Options given(call[1], storage);
  khipu_engine_options options{.struct_size = sizeof options,
                               .context = storage.keep(std::vector{read_context(given)})};
  given.read("n_parallel", options.max_running);
  given.read("memory_limit", options.memory_limit);
  given.read("disk_cache_bytes", options.disk_bytes);
  given.read("cache_folder", options.cache_folder);
  given.read("embedding", options.embeds);
  given.read("pooling", options.pooling);
  given.read("adapters", options.adapters, options.adapter_count);
  given.read("adapterScales", options.adapter_scales);
  given.read("n_gpu_layers", options.gpu_layers);
  given.read("n_cpu_moe", options.cpu_expert_layers);
  given.read("devices", options.gpus, options.gpu_count);
  return in_background(call.Env(), [model = unwrap<khipu_model>(call[0]), storage, options]() -> Finish {
    khipu_engine* engine = nullptr;
    check(khipu_engine_create(model.get(), &options, &engine));
    return [handle = Handle(engine, khipu_engine_free)](Napi::Env env) { return wrap(env, handle); };
  });
}

Napi::Value engine_info(const Napi::CallbackInfo& call) {
  const khipu_engine_info info = info_of(unwrap<khipu_engine>(call[0]).get());
  Napi::Object object = object_of(call.Env(), {{"contextLength", info.context_length},
                                               {"maxRunning", info.max_running},
                                               {"pooling", info.pooling},
                                               {"embeddingWidth", info.embedding_width}});
  Napi::Array gpus = Napi::Array::New(call.Env());
  for (uint32_t index = 0; index < info.gpu_count; ++index) gpus[index] = info.gpus[index];
  object["gpus"] = gpus;
  return object;
}

Napi::Value embed(const Napi::CallbackInfo& call) {
  std::vector<khipu_token> tokens;
  std::vector<size_t> lengths, second_starts;
  const auto given = call[1].As<Napi::Array>();
  for (uint32_t index = 0; index < given.Length(); ++index) {
    const auto input = given.Get(index).As<Napi::Object>();
    const std::vector<khipu_token> own = tokens_in(input["tokens"]);
    tokens.insert(tokens.end(), own.begin(), own.end());
    lengths.push_back(own.size());
    second_starts.push_back(input.Get("secondStart").ToNumber().Uint32Value());
  }
  return in_background(call.Env(), [=, engine = unwrap<khipu_engine>(call[0]), norm = call[2].ToNumber().Int32Value()] {
    const khipu_embedding_inputs inputs{sizeof inputs, lengths.size(), tokens.data(), lengths.data(),
                                        second_starts.data()};
    return giving(
        filled<float>(0, [&](auto... buffer) { return khipu_engine_embed(engine.get(), &inputs, norm, buffer...); }));
  });
}

Napi::Value save(const Napi::CallbackInfo& call) {
  return in_background(call.Env(), [engine = unwrap<khipu_engine>(call[0]), owner = call[1].ToNumber().Uint32Value(),
                                    path = text_in(call[2], "path"), tokens = tokens_in(call[3])] {
    check(khipu_engine_save_file(engine.get(), owner, tokens.data(), tokens.size(), path.c_str()));
    return Finish();
  });
}

Napi::Value restore(const Napi::CallbackInfo& call) {
  return in_background(call.Env(), [engine = unwrap<khipu_engine>(call[0]), owner = call[1].ToNumber().Uint32Value(),
                                    path = text_in(call[2], "path")] {
    return giving(filled<khipu_token>(std::min(info_of(engine.get()).context_length, 1 << 20), [&](auto... buffer) {
      return khipu_engine_restore_file(engine.get(), owner, path.c_str(), buffer...);
    }));
  });
}

}  // namespace

void add_engine_calls(Napi::Object exports) {
  add_call(exports, "createEngine", create_engine);
  add_call(exports, "engineInfo", engine_info);
  add_call(exports, "embed", embed);
  add_call(exports, "save", save);
  add_call(exports, "restore", restore);
}

}  // namespace addon
