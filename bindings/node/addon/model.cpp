// A model, its vocabulary and its chat template.
#include "glue.h"

namespace addon {
namespace {

Napi::Value load_model(const Napi::CallbackInfo& call) {
  Storage storage;
  const Options given(call[0], storage);
  const char* path = "";
  khipu_model_options options{.struct_size = sizeof options};
  given.read("model", path);
  given.read("part", options.part);
  given.read("no_extra_bufts", options.no_repack);
  return in_background(call.Env(), [storage, path, options]() -> Finish {
    khipu_model* model = nullptr;
    check(khipu_model_load(path, &options, &model));
    return [handle = Handle(model, khipu_model_free)](Napi::Env env) { return wrap(env, handle); };
  });
}

Napi::Value model_info(const Napi::CallbackInfo& call) {
  khipu_model_info info{.struct_size = sizeof info};
  check(khipu_model_get_info(unwrap<khipu_model>(call[0]).get(), &info));
  Napi::Object object = object_of(
      call.Env(), {{"width", info.hidden_width}, {"parameters", info.parameters}, {"bytes", info.weight_bytes}});
  object["description"] = info.description;
  object["hasRows"] = info.has_attention_rows;
  object["hasState"] = info.has_recurrent_state;
  object["hasEncoder"] = info.has_encoder;
  return object;
}

Napi::Value model_keys(const Napi::CallbackInfo& call) {
  const auto model = unwrap<khipu_model>(call[0]);
  Napi::Array keys = Napi::Array::New(call.Env());
  for (const char* key = nullptr; khipu_model_key(model.get(), keys.Length(), &key) == KHIPU_OK;)
    keys[keys.Length()] = key;
  return keys;
}

Napi::Value model_value(const Napi::CallbackInfo& call) {
  const auto model = unwrap<khipu_model>(call[0]);
  const std::string key = text_in(call[1], "key");
  const auto fill = [&](auto... buffer) { return khipu_model_value(model.get(), key.c_str(), buffer...); };
  return to_value(call.Env(), filled<char>(64, fill));
}

Napi::Value tokenize(const Napi::CallbackInfo& call) {
  return in_background(call.Env(), [model = unwrap<khipu_model>(call[0]), text = text_in(call[1], "text"),
                                    flags = call[2].ToNumber().Uint32Value()] {
    return giving(filled<khipu_token>(text.size() / 2 + 8, [&](auto... buffer) {
      return khipu_tokenize(model.get(), text.data(), text.size(), flags, buffer...);
    }));
  });
}

Napi::Value tokenize_pair(const Napi::CallbackInfo& call) {
  return in_background(
      call.Env(),
      [model = unwrap<khipu_model>(call[0]), query = text_in(call[1], "query"),
       document = text_in(call[2], "document")]() -> Finish {
        size_t second_start = 0;
        const auto tokens = filled<khipu_token>(query.size() + document.size() + 8, [&](auto... buffer) {
          return khipu_tokenize_pair(model.get(), query.data(), query.size(), document.data(), document.size(),
                                     buffer..., &second_start);
        });
        return [tokens, second_start](Napi::Env env) {
          Napi::Object input = object_of(env, {{"secondStart", std::min(second_start, tokens.size())}});
          input["tokens"] = to_value(env, tokens);
          return input;
        };
      });
}

Napi::Value detokenize(const Napi::CallbackInfo& call) {
  return in_background(call.Env(), [model = unwrap<khipu_model>(call[0]), tokens = tokens_in(call[1])] {
    return giving(filled<char>(8 * tokens.size(), [&](auto... buffer) {
      return khipu_detokenize(model.get(), tokens.data(), tokens.size(), KHIPU_SPELL_SPECIAL, buffer...);
    }));
  });
}

// Nothing for a token that ends a reply.
Napi::Value piece(const Napi::CallbackInfo& call) {
  const auto model = unwrap<khipu_model>(call[0]);
  const khipu_token token = call[1].ToNumber();
  const char* bytes = nullptr;
  size_t length = 0;
  bool ends = false;
  check(khipu_token_piece(model.get(), token, KHIPU_SPELL_SPECIAL, &bytes, &length));
  check(khipu_token_ends_generation(model.get(), token, &ends));
  return Napi::Buffer<char>::Copy(call.Env(), bytes, ends ? 0 : length);
}

template <auto Write>
Napi::Value chat_as_text(const Napi::CallbackInfo& call) {
  const auto model = unwrap<khipu_model>(call[0]);
  Storage storage;
  const khipu_chat chat = Options(call[1], storage).chat();
  return to_value(call.Env(),
                  filled<char>(1 << 16, [&](auto... buffer) { return Write(model.get(), &chat, buffer...); }));
}

template <class Item, auto Write>
Napi::Value chat_in_background(const Napi::CallbackInfo& call) {
  Storage storage;
  const khipu_chat chat = Options(call[1], storage).chat();
  return in_background(call.Env(), [model = unwrap<khipu_model>(call[0]), storage, chat] {
    return giving(filled<Item>(1 << 16, [&](auto... buffer) { return Write(model.get(), &chat, buffer...); }));
  });
}

}  // namespace

void add_model_calls(Napi::Object exports) {
  add_call(exports, "loadModel", load_model);
  add_call(exports, "modelInfo", model_info);
  add_call(exports, "modelKeys", model_keys);
  add_call(exports, "modelValue", model_value);
  add_call(exports, "tokenize", tokenize);
  add_call(exports, "tokenizePair", tokenize_pair);
  add_call(exports, "detokenize", detokenize);
  add_call(exports, "piece", piece);
  add_call(exports, "chatTextSync", chat_as_text<khipu_chat_text>);
  add_call(exports, "describeChatSync", chat_as_text<khipu_chat_describe>);
  add_call(exports, "chatText", chat_in_background<char, khipu_chat_text>);
  add_call(exports, "describeChat", chat_in_background<char, khipu_chat_describe>);
  add_call(exports, "chatTokens", chat_in_background<khipu_token, khipu_chat_tokens>);
}

}  // namespace addon
