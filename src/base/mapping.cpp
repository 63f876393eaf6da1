#include "base/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/error.h"

namespace khipu {
namespace {

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

}  // namespace

Mapping Mapping::of_file(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status {};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail("cannot open {}: {}", path.string(), errno_text());
  if (!S_ISREG(status.st_mode)) fail("cannot open {}: it is not a regular file", path.string());
  if (status.st_size == 0) return {};
  void* address = mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, file.number, 0);
  if (address == MAP_FAILED) fail("cannot map {}: {}", path.string(), errno_text());
  return {address, static_cast<size_t>(status.st_size)};
}

Mapping Mapping::anonymous(size_t bytes) {
  if (bytes == 0) return {};
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) fail("cannot get {} of memory: {}", format_bytes(bytes), errno_text());
  madvise(address, bytes, MADV_NOHUGEPAGE);
  return {address, bytes};
}

Mapping Mapping::huge(size_t bytes) {
  Mapping mapping = anonymous(bytes);
  madvise(mapping.data(), bytes, MADV_HUGEPAGE);
  return mapping;
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

void release_anonymous_pages(std::span<std::byte> bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = -reinterpret_cast<uintptr_t>(bytes.data()) % page;
  if (bytes.size() >= lead + page) madvise(bytes.data() + lead, (bytes.size() - lead) / page * page, MADV_DONTNEED);
}

void release_file_pages(std::span<const std::byte> bytes) {
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(bytes.data() - lead), lead + bytes.size(), MADV_DONTNEED);
}

}  // namespace khipu
