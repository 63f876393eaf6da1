// Memory that comes straight from the system, and goes straight back.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <utility>

namespace khipu {

class Mapping {
 public:
  Mapping() = default;
  // A whole regular file, read-only. Throws an Error that names the path.
  static Mapping of_file(const std::filesystem::path& path);
  // Zeroed and page-aligned. It takes no memory until it is touched.
  static Mapping anonymous(size_t bytes);
  // The same, in huge pages where the system has them: for memory that will be touched throughout.
  static Mapping huge(size_t bytes);

  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  std::byte* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  Mapping(void* address, size_t size) : bytes_(static_cast<std::byte*>(address), size) {}

  std::span<std::byte> bytes_;
};

// Gives the system back the whole pages within part of an anonymous mapping. They then read as zeros.
void release_anonymous_pages(std::span<std::byte> bytes);

// Takes part of a mapped file out of this process's resident memory. Reading it again brings it back.
void release_file_pages(std::span<const std::byte> bytes);

}  // namespace khipu
