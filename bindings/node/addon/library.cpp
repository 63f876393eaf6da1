// Calls that need no model: the version, devices, the log, and freeing any handle.
#include <utility>

#include "callback.h"
#include "glue.h"

namespace addon {
namespace {

Napi::Value version(const Napi::CallbackInfo& call) { return Napi::String::New(call.Env(), khipu_version()); }

Napi::Value devices(const Napi::CallbackInfo& call) {
  return in_background(call.Env(), []() -> Finish {
    std::vector<khipu_device_info> all(khipu_device_count(), {.struct_size = sizeof(khipu_device_info)});
    for (int32_t device = 0; device < std::ssize(all); ++device) check(khipu_device_get_info(device, &all[device]));
    return [all](Napi::Env env) {
      Napi::Array array = Napi::Array::New(env);
      for (const khipu_device_info& device : all) {
        Napi::Object object = object_of(env, {{"totalBytes", device.total_bytes}});
        object["name"] = device.name;
        array[array.Length()] = object;
      }
      return array;
    };
  });
}

void pass_on(khipu_log_level level, const char* line, void* listener) {
  static constexpr const char* kLevels[] = {"debug", "info", "warn", "error"};
  static_cast<const Callback*>(listener)->call({kLevels[level], line});
}

// The process has one log, so the last thread to ask gets it.
Napi::Value set_log(const Napi::CallbackInfo& call) {
  static std::mutex mutex;
  static Callback* current = nullptr;  // never freed at exit, when an engine may still be logging
  const std::lock_guard lock(mutex);
  Callback* listener = call[0].IsFunction() ? new Callback(call[0], /*keeps_node_running=*/false) : nullptr;
  listener == nullptr ? khipu_set_log(KHIPU_LOG_WARNING, nullptr, nullptr)
                      : khipu_set_log(KHIPU_LOG_DEBUG, pass_on, listener);
  delete std::exchange(current, listener);
  return call.Env().Undefined();
}

Napi::Value free_handle(const Napi::CallbackInfo& call) {
  return in_background(call.Env(), [handle = std::move(handle_in(call[0]))] { return Finish(); });
}

}  // namespace

void add_library_calls(Napi::Object exports) {
  static std::once_flag quietened;
  std::call_once(quietened, khipu_set_log, KHIPU_LOG_WARNING, nullptr, nullptr);
  add_call(exports, "version", version);
  add_call(exports, "devices", devices);
  add_call(exports, "setLog", set_log);
  add_call(exports, "free", free_handle);
}

}  // namespace addon
