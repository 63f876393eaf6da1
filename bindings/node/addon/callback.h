#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "node_addon_api.h"

namespace addon {

// A JavaScript function that the library's threads may call, even while Node is ending.
class Callback {
 public:
  Callback(const Napi::Value& function, bool keeps_node_running) {
    shared_->function = Napi::ThreadSafeFunction::New(function.Env(), function.As<Napi::Function>(), "khipu", 0, 1,
                                                      [shared = shared_](Napi::Env) {
                                                        const std::lock_guard lock(shared->mutex);
                                                        shared->is_open = false;
                                                      });
    if (!keeps_node_running) shared_->function.Unref(function.Env());
  }
  Callback(const Callback&) = delete;
  Callback& operator=(const Callback&) = delete;
  ~Callback() {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->is_open) shared_->function.Release();
  }

  // It runs later, on the event loop.
  void call(std::vector<std::string> texts = {}) const {
    const auto run = [kept = std::move(texts)](Napi::Env env, Napi::Function function) {
      std::vector<napi_value> arguments;
      for (const std::string& text : kept) arguments.push_back(Napi::String::New(env, text));
      napi_call_function(env, env.Undefined(), function, arguments.size(), arguments.data(), nullptr);
    };
    const std::lock_guard lock(shared_->mutex);
    if (shared_->is_open && shared_->function.NonBlockingCall(run) == napi_closing) shared_->is_open = false;
  }

 private:
  struct Shared {
    std::mutex mutex;
    Napi::ThreadSafeFunction function;
    bool is_open = true;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace addon
