#include "glue.h"

#include <algorithm>
#include <cmath>

namespace addon {
namespace {

Napi::Error error_of(Napi::Env env, const std::exception_ptr& thrown) try {
  std::rethrow_exception(thrown);
} catch (const Napi::Error& error) {
  return error;
} catch (const Failure& failure) {
  Napi::Error error = Napi::Error::New(env, failure.what());
  error.Set("code", khipu_status_name(failure.status));
  return error;
} catch (const std::exception& other) {
  return Napi::Error::New(env, other.what());
}

[[noreturn]] void refuse(Napi::Env env, const char* name, const char* expected) {
  throw Napi::TypeError::New(env, std::string("`") + name + "` must be " + expected);
}

class Background final : public Napi::AsyncWorker {
 public:
  Background(Napi::Env env, std::function<Finish()> work) : AsyncWorker(env), deferred_(env), work_(std::move(work)) {}

  Napi::Value promise() const { return deferred_.Promise(); }

 private:
  void Execute() override {
    try {
      finish_ = work_();
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    work_ = nullptr;  // so that a last share of a handle is freed on this thread
  }
  void OnOK() override {
    failure_ ? deferred_.Reject(error_of(Env(), failure_).Value())
             : deferred_.Resolve(finish_ ? finish_(Env()) : Env().Undefined());
  }

  Napi::Promise::Deferred deferred_;
  std::function<Finish()> work_;
  Finish finish_;
  std::exception_ptr failure_;
};

Napi::Object start(Napi::Env /*env*/, Napi::Object exports) {
  for (const auto add : {add_library_calls, add_model_calls, add_engine_calls, add_reply_calls}) add(exports);
  return exports;
}

}  // namespace

void add_call(Napi::Object exports, const char* name, Call call) {
  exports[name] = Napi::Function::New(exports.Env(), [call](const Napi::CallbackInfo& given) {
    try {
      return call(given);
    } catch (const std::exception&) {
      throw error_of(given.Env(), std::current_exception());
    }
  });
}

Napi::Value wrap(Napi::Env env, Handle handle) {
  return Napi::External<Handle>::New(env, new Handle(std::move(handle)), [](Napi::Env, Handle* own) { delete own; });
}

Handle& handle_in(const Napi::Value& value) { return *value.As<Napi::External<Handle>>().Data(); }

Napi::Value in_background(Napi::Env env, std::function<Finish()> work) {
  auto* background = new Background(env, std::move(work));
  background->Queue();  // it deletes itself
  return background->promise();
}

Napi::Object object_of(Napi::Env env, std::initializer_list<std::pair<const char*, double>> numbers) {
  Napi::Object object = Napi::Object::New(env);
  for (const auto& [name, number] : numbers) object[name] = number;
  return object;
}

std::string text_in(const Napi::Value& value, const char* name) {
  if (!value.IsString()) refuse(value.Env(), name, "a string");
  return value.As<Napi::String>();
}

std::vector<khipu_token> tokens_in(const Napi::Value& value) {
  const auto tokens = value.As<Napi::Int32Array>();
  return {tokens.Data(), tokens.Data() + tokens.ElementLength()};
}

bool Options::has(const char* name) const {
  const Napi::Value value = object_.Get(name);
  return !value.IsUndefined() && !value.IsNull();
}

double Options::number(const char* name, double otherwise) const {
  if (!has(name)) return otherwise;
  const Napi::Value value = object_.Get(name);
  if (!value.IsNumber() || std::isnan(value.As<Napi::Number>().DoubleValue())) refuse(value.Env(), name, "a number");
  return value.As<Napi::Number>();
}

const char* Options::keep_text(const Napi::Value& value, const char* name) const {
  const std::string text = text_in(value, name);
  if (text.find('\0') != std::string::npos) refuse(value.Env(), name, "a string without a zero character");
  return storage_.keep(std::vector<char>(text.c_str(), text.c_str() + text.size() + 1));
}

void Options::read(const char* name, bool& field) const {
  if (has(name)) field = object_.Get(name).ToBoolean();
}

void Options::read(const char* name, float& field) const { field = static_cast<float>(number(name, field)); }

void Options::read(const char* name, int32_t& field) const {
  field = static_cast<int32_t>(std::clamp<double>(number(name, field), INT32_MIN, INT32_MAX));
}

void Options::read(const char* name, uint32_t& field) const {
  field = Napi::Number::New(object_.Env(), number(name, field)).Uint32Value();
}

void Options::read(const char* name, uint64_t& field) const {
  field = static_cast<uint64_t>(std::clamp(number(name, static_cast<double>(field)), 0.0, 0x1p62));
}

void Options::read(const char* name, const char*& field) const {
  if (has(name)) field = keep_text(object_.Get(name), name);
}

void Options::read(const char* name, const char* const*& texts, size_t& count) const {
  if (!has(name)) return;
  const auto array = object_.Get(name).As<Napi::Array>();
  if (!array.IsArray()) refuse(object_.Env(), name, "an array of strings");
  std::vector<const char*> all;
  for (uint32_t index = 0; index < array.Length(); ++index) all.push_back(keep_text(array[index], name));
  count = all.size();
  all.push_back(nullptr);  // or an empty array would be a null one
  texts = storage_.keep(std::move(all));
}

void Options::read(const char* name, const khipu_token*& tokens, size_t& count) const {
  if (!has(name)) return;
  std::vector<khipu_token> all = tokens_in(object_.Get(name));
  count = all.size();
  tokens = storage_.keep(std::move(all));
}

void Options::read(const char* name, const float*& numbers) const {
  if (!has(name)) return;
  const auto array = object_.Get(name).As<Napi::Float32Array>();
  numbers = storage_.keep(std::vector<float>(array.Data(), array.Data() + array.ElementLength()));
}

khipu_chat Options::chat() const {
  khipu_chat chat{.struct_size = sizeof chat};
  read("noGenerationPrompt", chat.no_generation_prompt);
  read("messages", chat.messages_json);
  read("tools", chat.tools_json);
  read("variables", chat.variables_json);
  read("chat_template", chat.template_text);
  read("prefill_text", chat.reply_start);
  return chat;
}

NODE_API_MODULE(khipu, start)

}  // namespace addon
