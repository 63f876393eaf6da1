// Between JavaScript's values and the C API's: errors, handles, options, and work off the event loop.
#pragma once

#include <khipu.h>

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "node_addon_api.h"

namespace addon {

// In JavaScript it is an Error whose `code` is the status's name.
struct Failure : std::runtime_error {
  explicit Failure(khipu_status given) : std::runtime_error(khipu_last_error()), status(given) {}

  khipu_status status;
};

inline void check(khipu_status status) {
  if (status != KHIPU_OK) throw Failure(status);
}

using Call = Napi::Value (*)(const Napi::CallbackInfo& call);
void add_call(Napi::Object exports, const char* name, Call call);

// Work in the background has a share of a handle, so freeing one is safe at any time.
using Handle = std::shared_ptr<void>;
Napi::Value wrap(Napi::Env env, Handle handle);
Handle& handle_in(const Napi::Value& value);
template <class T>
std::shared_ptr<T> unwrap(const Napi::Value& value) {
  if (!handle_in(value)) throw Napi::Error::New(value.Env(), "Context is disposed");
  return std::static_pointer_cast<T>(handle_in(value));
}

// `work` runs on a thread of Node's pool, and what it returns then makes the promise's value.
using Finish = std::function<Napi::Value(Napi::Env)>;
Napi::Value in_background(Napi::Env env, std::function<Finish()> work);

// fill(items, capacity, count), by the rule for buffers in khipu.h. With a good guess it is called only once.
template <class Item, class Fill>
std::vector<Item> filled(size_t guess, const Fill& fill) {
  std::vector<Item> items(guess);
  size_t count = 0;
  khipu_status status = fill(items.data(), items.size(), &count);
  if (status == KHIPU_BUFFER_TOO_SMALL) {
    items.resize(count + 1);
    status = fill(items.data(), items.size(), &count);
  }
  check(status);
  items.resize(count);
  return items;
}

inline Napi::Value to_value(Napi::Env env, const std::vector<char>& text) {
  return Napi::String::New(env, text.empty() ? "" : text.data(), text.size());
}
template <class Number>
Napi::Value to_value(Napi::Env env, const std::vector<Number>& numbers) {
  auto array = Napi::TypedArrayOf<Number>::New(env, numbers.size());
  std::copy(numbers.begin(), numbers.end(), array.Data());
  return array;
}
template <class Item>
Finish giving(std::vector<Item> items) {
  return [kept = std::move(items)](Napi::Env env) { return to_value(env, kept); };
}

Napi::Object object_of(Napi::Env env, std::initializer_list<std::pair<const char*, double>> numbers);
std::string text_in(const Napi::Value& value, const char* name);
std::vector<khipu_token> tokens_in(const Napi::Value& value);

// What a struct of the C API points to.
class Storage {
 public:
  template <class Item>
  const Item* keep(std::vector<Item> items) {
    const auto kept = std::make_shared<std::vector<Item>>(std::move(items));
    all_.push_back(kept);
    return kept->data();
  }

 private:
  std::vector<Handle> all_;
};

// Reads an object's properties into fields. One that is undefined or null leaves its field alone, and one of the wrong
// type is a TypeError that names it.
class Options {
 public:
  Options(const Napi::Value& object, Storage& storage) : object_(object.As<Napi::Object>()), storage_(storage) {}

  bool has(const char* name) const;
  Options object(const char* name) const { return {object_.Get(name), storage_}; }

  void read(const char* name, bool& field) const;
  void read(const char* name, float& field) const;
  void read(const char* name, int32_t& field) const;
  void read(const char* name, uint32_t& field) const;  // modulo 2^32
  void read(const char* name, uint64_t& field) const;
  void read(const char* name, const char*& field) const;
  void read(const char* name, const char* const*& texts, size_t& count) const;
  void read(const char* name, const khipu_token*& tokens, size_t& count) const;
  void read(const char* name, const float*& numbers) const;

  khipu_chat chat() const;

 private:
  double number(const char* name, double otherwise) const;
  const char* keep_text(const Napi::Value& value, const char* name) const;

  Napi::Object object_;
  Storage& storage_;
};

void add_library_calls(Napi::Object exports);
void add_model_calls(Napi::Object exports);
void add_engine_calls(Napi::Object exports);
void add_reply_calls(Napi::Object exports);

}  // namespace addon
