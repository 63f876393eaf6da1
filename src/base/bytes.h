// Sizes, and values at unaligned addresses.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

namespace khipu {

static_assert(std::endian::native == std::endian::little, "model files are read in place, and are little-endian");

inline constexpr size_t kKiB = size_t{1} << 10;
inline constexpr size_t kMiB = size_t{1} << 20;
inline constexpr size_t kGiB = size_t{1} << 30;

template <class T>
constexpr T divide_up(T value, std::type_identity_t<T> unit) {
  return (value + unit - 1) / unit;
}

template <class T>
constexpr T round_up(T value, std::type_identity_t<T> unit) {
  return divide_up(value, unit) * unit;
}

template <class T>
T load_unaligned(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void store_unaligned(void* address, const T& value) {
  std::memcpy(address, &value, sizeof value);
}

// "512 B", "1.5 GiB".
std::string format_bytes(uint64_t bytes);

}  // namespace khipu
