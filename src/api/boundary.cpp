#include "api/boundary.h"

#include <array>
#include <filesystem>

#include "base/bytes.h"
#include "memory/memory.h"

namespace khipu::api {
namespace {

// Far above any struct of ours, so an unset struct_size is caught rather than followed.
constexpr size_t kMaxStructBytes = 1024;

// Not a string, so that reporting a lack of memory takes none.
thread_local std::array<char, 8 * kKiB> last_error;

khipu_status keep(khipu_status status, std::string_view message) noexcept {
  size_t length = std::min(message.size(), last_error.size() - 1);
  const auto continues_character = [&] { return length < message.size() && (message[length] & 0xc0) == 0x80; };
  while (length > 0 && continues_character()) --length;
  last_error[message.copy(last_error.data(), length)] = '\0';
  return status;
}

size_t size_of(const void* given, const char* name) {
  const auto size = load_unaligned<size_t>(given);
  if (size < sizeof size || size > kMaxStructBytes || size % sizeof size != 0) {
    fail("the struct_size of `{}` is {}, but must be set to the struct's sizeof", name, size);
  }
  return size;
}

}  // namespace

khipu_status report_exception() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return keep(failure.status(), failure.what());
  } catch (const OutOfMemory& error) {
    return keep(KHIPU_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return keep(KHIPU_OUT_OF_MEMORY, "the system has no more memory");
  } catch (const Error& error) {
    return keep(KHIPU_INVALID_ARGUMENT, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return keep(KHIPU_FILE_ERROR, error.what());
  } catch (const std::exception& error) {
    return keep(KHIPU_INTERNAL_ERROR, error.what());
  } catch (...) {
    return keep(KHIPU_INTERNAL_ERROR, "a callback threw an exception");
  }
}

void rethrow_as(khipu_status status) {
  try {
    throw;
  } catch (const Failure&) {
    throw;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    throw Failure(status, error.what());
  }
}

void fail_null(const char* name) { fail("`{}` is null", name); }

void check_range(double value, double lowest, double highest, const char* name) {
  if (!(value >= lowest && value <= highest)) fail("`{}` must be from {} to {}, not {}", name, lowest, highest, value);
}

void check_array(const void* items, size_t count, size_t item_bytes, const char* name) {
  if (items == nullptr && count > 0) fail_null(name);
  if (count > PTRDIFF_MAX / item_bytes) fail("`{}` cannot have {} items", name, count);
}

std::string_view text_of(const char* bytes, size_t length, const char* name) {
  check_array(bytes, length, 1, name);
  return length == 0 ? "" : std::string_view(bytes, length);
}

std::vector<std::string> texts_of(const char* const* texts, size_t count, const char* name) {
  std::vector<std::string> copies;
  for (const char* text : array_of(texts, count, name)) {
    if (text == nullptr) fail("item {} of `{}` is null", copies.size(), name);
    copies.emplace_back(text);
  }
  return copies;
}

void read_fields(const void* given, void* known, size_t known_size, const char* name) {
  const std::string_view bytes(static_cast<const char*>(given), size_of(given, name));
  if (bytes.find_first_not_of('\0', known_size) != std::string_view::npos) {
    fail("`{}` sets a field that khipu {} does not have. Install a later one", name, khipu_version());
  }
  bytes.copy(static_cast<char*>(known), known_size);
}

void write_fields(const void* known, size_t known_size, void* given, const char* name) {
  if (given == nullptr) fail_null(name);
  const size_t size = size_of(given, name);
  std::memset(given, 0, size);
  std::memcpy(given, known, std::min(size, known_size));
  store_unaligned(given, size);
}

void check_capacity(size_t needed, size_t capacity) {
  if (needed > capacity)
    fail_with(KHIPU_BUFFER_TOO_SMALL, "the result needs a capacity of {}, not {}", needed, capacity);
}

void write_text(std::string_view result, char* text, size_t capacity, size_t* length) {
  check_array(text, capacity, 1, "text");
  required(length, "length") = result.size();
  check_capacity(result.size() + 1, capacity);
  text[result.copy(text, result.size())] = '\0';
}

void write_numbers(std::span<const int32_t> result, int32_t* numbers, size_t capacity, size_t* count) {
  check_array(numbers, capacity, sizeof *numbers, "buffer");
  required(count, "count") = result.size();
  check_capacity(result.size(), capacity);
  std::ranges::copy(result, numbers);
}

Turn::Turn(std::atomic<bool>& busy) : busy_(busy) {
  if (busy.exchange(true, std::memory_order_acquire)) {
    fail_with(KHIPU_BUSY, "the handle is in another call, and takes one at a time");
  }
}

void check_device(int32_t device) {
  // Counting them starts the GPUs' driver.
  if (device != 0) check_range(device, 0, khipu_device_count() - 1, "device");
}

}  // namespace khipu::api

const char* khipu_last_error() { return khipu::api::last_error.data(); }
