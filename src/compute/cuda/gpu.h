// What khipu asks of a GPU. A library that is loaded at run time supplies it: runtime/ for real cards, and emulator/
// for the same kernels on the host.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace khipu::cuda {

struct Kernel {
  std::string name;
  int threads = 0;  // in a block
  const void* entry = nullptr;
};

struct Grid {
  int x = 1, y = 1, z = 1;
};

struct Launch {
  const Kernel* kernel = nullptr;
  Grid grid;
  int shared_bytes = 0;
  std::vector<std::byte> task;  // the kernel's one argument: see tasks/
};

// Launches, each of which sees all that those before it wrote.
class Graph {
 public:
  virtual ~Graph() = default;
  virtual void start() = 0;
};

struct GpuProperties {
  std::string name;
  int capability = 0;    // 90 for sm_90
  int processors = 0;    // multiprocessors
  int shared_bytes = 0;  // the most for one block
  size_t total_bytes = 0;
};

// Work is done in the order of the calls, but perhaps after they return. Any thread may call. A failure is an Error.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual const GpuProperties& properties() const = 0;
  virtual std::span<const Kernel> kernels() const = 0;
  virtual size_t free_bytes() = 0;

  // Aligned to 16 bytes, with unspecified contents. Null if there is no room.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;
  // Host memory that every GPU's kernels can reach at the same address.
  virtual std::shared_ptr<std::byte> allocate_pinned(size_t bytes) = 0;

  // The host's bytes may be reused at once. They must not be pinned.
  virtual void upload(std::byte* to, std::span<const std::byte> from) = 0;
  // These two return when they are done. Other threads' later work does not wait for them.
  virtual void upload_aside(std::byte* to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, const std::byte* from) = 0;
  virtual void copy(std::byte* to, const std::byte* from, size_t bytes) = 0;
  virtual void clear(std::byte* to, size_t bytes) = 0;

  virtual std::unique_ptr<Graph> make_graph(std::span<const Launch> launches) = 0;
  // Waits for all work.
  virtual void finish() = 0;
};

// The library's one export, under this name. The name changes with the tasks' layouts, so a library from another build
// is refused.
using FindGpus = void (*)(std::vector<std::unique_ptr<Gpu>>& found);

}  // namespace khipu::cuda
