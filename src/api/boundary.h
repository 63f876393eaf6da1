// Where C calls in: exceptions become statuses, and arguments are checked and copied.
#pragma once

#pragma GCC visibility push(default)
#include <khipu.h>
#pragma GCC visibility pop

#include <algorithm>
#include <atomic>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace khipu::api {

// An error that knows its status. A plain Error is an invalid argument.
class Failure : public Error {
 public:
  Failure(khipu_status status, const std::string& message) : Error(message), status_(status) {}
  khipu_status status() const { return status_; }

 private:
  khipu_status status_;
};

template <class... Args>
[[noreturn]] void fail_with(khipu_status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Failure(status, fmt::format(format, std::forward<Args>(args)...));
}

// Both are for a catch block. The first also keeps the message for khipu_last_error.
khipu_status report_exception() noexcept;
[[noreturn]] void rethrow_as(khipu_status status);

// The body of every call.
template <class Body>
khipu_status guarded(const Body& body) noexcept {
  try {
    body();
    return KHIPU_OK;
  } catch (...) {
    return report_exception();
  }
}

// Gives `status` to the errors of lower floors, which have none.
template <class Body>
auto blaming(khipu_status status, const Body& body) {
  try {
    return body();
  } catch (...) {
    rethrow_as(status);
  }
}

[[noreturn]] void fail_null(const char* name);
void check_range(double value, double lowest, double highest, const char* name);
void check_array(const void* items, size_t count, size_t item_bytes, const char* name);

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail_null(name);
  return *pointer;
}

inline std::string_view required_text(const char* text, const char* name) { return &required(text, name); }

template <class T>
std::span<T> array_of(T* items, size_t count, const char* name) {
  check_array(items, count, sizeof(T), name);
  return {items, count};
}

std::string_view text_of(const char* bytes, size_t length, const char* name);
std::vector<std::string> texts_of(const char* const* texts, size_t count, const char* name);

// A public struct grows only at its end, and a new field must start at or after the old sizeof: a caller's padding
// holds anything.
void read_fields(const void* given, void* known, size_t known_size, const char* name);
void write_fields(const void* known, size_t known_size, void* given, const char* name);

// Fields that the caller's struct lacks, or all if it is null, keep the values of `defaults`.
template <class Struct>
Struct read_struct(const Struct* given, const char* name, Struct defaults = {}) {
  if (given != nullptr) read_fields(given, &defaults, sizeof defaults, name);
  return defaults;
}

template <class Struct>
void write_struct(const Struct& value, Struct* given, const char* name) {
  write_fields(&value, sizeof value, given, name);
}

// Results for a caller's buffer, by the rule in khipu.h.
void check_capacity(size_t needed, size_t capacity);
void write_text(std::string_view result, char* text, size_t capacity, size_t* length);
void write_numbers(std::span<const int32_t> result, int32_t* numbers, size_t capacity, size_t* count);

// Holds a handle for the length of one call.
class Turn {
 public:
  explicit Turn(std::atomic<bool>& busy);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { busy_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool>& busy_;
};

// The body of every call on a context or a sampler.
template <class Handle, class Body>
khipu_status with_turn(Handle* handle, const Body& body) noexcept {
  return guarded([&] {
    const Turn turn(required(handle, Handle::kName).busy);
    body(*handle);
  });
}

void check_device(int32_t device);

}  // namespace khipu::api
