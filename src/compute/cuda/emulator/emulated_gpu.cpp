// GPUs for tests. KHIPU_EMULATED_GPUS lists the KiB of each, with spaces between; the default is one of 1 GiB.
// KHIPU_EMULATED_SHARED gives them fewer KiB of shared memory than an A100 has.
#include <cstring>
#include <map>
#include <mutex>
#include <sstream>

#include "base/bytes.h"
#include "base/error.h"
#include "compute/cuda/emulator/block_runner.h"
#include "compute/cuda/kernels/table.h"

namespace khipu::cuda {
namespace {

// A graph runs only when something must come after it, so a caller that does not wait sees no results.
class EmulatedGpu final : public Gpu {
 public:
  EmulatedGpu(size_t bytes, int shared_bytes)
      : properties_{"Emulated GPU", 80, /*processors=*/4, shared_bytes, bytes}, kernels_(kernels_for(properties_)) {}

  const GpuProperties& properties() const override { return properties_; }
  std::span<const Kernel> kernels() const override { return kernels_; }

  size_t free_bytes() override {
    const std::lock_guard lock(mutex_);
    return properties_.total_bytes - used_;
  }

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    const std::lock_guard lock(mutex_);
    if (bytes > free_bytes()) return nullptr;
    const std::shared_ptr<std::byte> memory = guarded_memory(bytes);
    used_ += sizes_[memory.get()] = bytes;
    return {memory.get(), [this, memory](std::byte* unused) {
              const std::lock_guard freeing(mutex_);
              used_ -= sizes_.extract(unused).mapped();
              if (!queued_.empty()) still_read_.push_back(memory);
            }};
  }

  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override { return guarded_memory(bytes); }

  void upload(std::byte* to, std::span<const std::byte> from) override {
    const auto lock = in_turn({to}, from.size());
    std::memcpy(to, from.data(), from.size());
  }
  void upload_aside(std::byte* to, std::span<const std::byte> from) override { upload(to, from); }
  void download(std::span<std::byte> to, const std::byte* from) override {
    const auto lock = in_turn({from}, to.size());
    std::memcpy(to.data(), from, to.size());
  }
  void copy(std::byte* to, const std::byte* from, size_t bytes) override {
    const auto lock = in_turn({to, from}, bytes);
    std::memcpy(to, from, bytes);
  }
  void clear(std::byte* to, size_t bytes) override {
    const auto lock = in_turn({to}, bytes);
    std::memset(to, 0, bytes);
  }

  std::unique_ptr<Graph> make_graph(std::span<const Launch> launches) override {
    for (const Launch& launch : launches) {
      if (launch.shared_bytes > properties_.shared_bytes)
        fail("the kernel \"{}\" wants {} bytes of shared memory", launch.kernel->name, launch.shared_bytes);
    }
    return std::make_unique<Launches>(*this, launches);
  }

  void finish() override {
    const std::lock_guard lock(mutex_);
    for (const Launch& launch : std::exchange(queued_, {})) runner_.run(launch);
    still_read_.clear();
  }

 private:
  class Launches final : public Graph {
   public:
    Launches(EmulatedGpu& gpu, std::span<const Launch> all) : gpu_(gpu), all_(all.begin(), all.end()) {}

    void start() override {
      const std::lock_guard lock(gpu_.mutex_);
      gpu_.queued_.insert(gpu_.queued_.end(), all_.begin(), all_.end());
    }

   private:
    EmulatedGpu& gpu_;
    std::vector<Launch> all_;
  };

  // Finishes the earlier work, and checks that `bytes` from each address lie in one of this GPU's allocations.
  std::unique_lock<std::recursive_mutex> in_turn(std::initializer_list<const std::byte*> addresses, size_t bytes) {
    std::unique_lock lock(mutex_);
    finish();
    for (const std::byte* address : addresses) {
      const auto found = sizes_.lower_bound(address);
      if (found == sizes_.end() || address - found->first + bytes > found->second)
        fail("a copy of {} bytes leaves the GPU's memory", bytes);
    }
    return lock;
  }

  GpuProperties properties_;
  std::vector<Kernel> kernels_;
  std::recursive_mutex mutex_;
  std::map<const std::byte*, size_t, std::greater<>> sizes_;
  size_t used_ = 0;
  std::vector<Launch> queued_;
  std::vector<std::shared_ptr<std::byte>> still_read_;
  BlockRunner runner_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] void KHIPU_FIND_GPUS(std::vector<std::unique_ptr<Gpu>>& found) {
  const char* wanted = std::getenv("KHIPU_EMULATED_GPUS");
  std::istringstream sizes(wanted == nullptr ? "1048576" : wanted);
  const char* shared = std::getenv("KHIPU_EMULATED_SHARED");
  const int shared_bytes = shared == nullptr ? BlockRunner::kSharedBytes : std::stoi(shared) * 1024;
  for (size_t kibibytes = 0; sizes >> kibibytes;)
    found.push_back(std::make_unique<EmulatedGpu>(kibibytes * kKiB, shared_bytes));
}

}  // namespace khipu::cuda
