// Real cards, through CUDA's runtime. Each has one stream, so its work is done in the order of the calls.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.h"
#include "compute/cuda/kernels/table.h"

namespace khipu::cuda {
namespace {

constexpr int kLeastCapability = 80;

void check(cudaError_t status, const std::string& gpu, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or a later call would report it again
  const char* remedy = status == cudaErrorNoKernelImageForDevice
                           ? "; build khipu on this machine, or with KHIPU_CUDA_ARCHITECTURES"
                           : "";
  fail("{} could not {}: {} ({}){}", gpu, action, cudaGetErrorString(status), cudaGetErrorName(status), remedy);
}

class Card final : public Gpu {
 public:
  Card(int index, const cudaDeviceProp& found)
      : index_(index),
        properties_{found.name, 10 * found.major + found.minor, found.multiProcessorCount,
                    static_cast<int>(found.sharedMemPerBlockOptin), found.totalGlobalMem},
        kernels_(kernels_for(properties_)) {}

  const GpuProperties& properties() const override { return properties_; }
  std::span<const Kernel> kernels() const override { return kernels_; }

  size_t free_bytes() override {
    finish();
    size_t free = 0, total = 0;
    require(cudaMemPoolTrimTo(pool_, 0), "give memory back");
    require(cudaMemGetInfo(&free, &total), "tell its free memory");
    return free;
  }

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    void* memory = nullptr;
    const cudaError_t status = cudaMallocAsync(&memory, bytes, stream());
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    require(status, "allocate memory");
    // A failure here would be one that the next call reports too.
    return {static_cast<std::byte*>(memory), [this](std::byte* unused) {
              if (cudaSetDevice(index_) == cudaSuccess) cudaFreeAsync(unused, stream_);
            }};
  }

  std::shared_ptr<std::byte> allocate_pinned(size_t bytes) override {
    stream();
    void* memory = nullptr;
    require(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable | cudaHostAllocMapped), "pin host memory");
    return {static_cast<std::byte*>(memory), cudaFreeHost};
  }

  void upload(std::byte* to, std::span<const std::byte> from) override {
    require(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, stream()), "copy from the host");
  }
  void upload_aside(std::byte* to, std::span<const std::byte> from) override {
    copy_aside(to, from.data(), from.size(), "copy from the host");
  }
  void download(std::span<std::byte> to, const std::byte* from) override {
    copy_aside(to.data(), from, to.size(), "copy to the host");
  }
  void copy(std::byte* to, const std::byte* from, size_t bytes) override {
    require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream()), "copy memory");
  }
  void clear(std::byte* to, size_t bytes) override { require(cudaMemsetAsync(to, 0, bytes, stream()), "clear memory"); }

  // Captured on a stream of its own, since the card's would take in other threads' copies.
  std::unique_ptr<Graph> make_graph(std::span<const Launch> launches) override {
    stream();
    const std::lock_guard lock(capturing_);
    for (const Launch& launch : launches) prepare(*launch.kernel);
    require(cudaStreamBeginCapture(capture_stream_, cudaStreamCaptureModeThreadLocal), "start a graph");
    cudaError_t status = cudaSuccess;
    auto launch = launches.begin();
    while (launch != launches.end() && (status = capture(*launch)) == cudaSuccess) ++launch;
    cudaGraph_t graph = nullptr;
    const cudaError_t ending = cudaStreamEndCapture(capture_stream_, &graph);
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
    if (status != cudaSuccess) require(status, ("launch the kernel \"" + launch->kernel->name + '"').c_str());
    require(ending, "end a graph");
    cudaGraphExec_t ready = nullptr;
    require(cudaGraphInstantiateWithFlags(&ready, graph, 0), "prepare a graph");
    return std::make_unique<ReadyGraph>(*this, ready);
  }

  void finish() override { require(cudaStreamSynchronize(stream()), "finish its work"); }

 private:
  class ReadyGraph final : public Graph {
   public:
    ReadyGraph(Card& card, cudaGraphExec_t graph) : card_(card), graph_(graph, cudaGraphExecDestroy) {}
    void start() override { card_.require(cudaGraphLaunch(graph_.get(), card_.stream()), "start a step"); }

   private:
    Card& card_;
    std::unique_ptr<CUgraphExec_st, decltype(&cudaGraphExecDestroy)> graph_;
  };

  void require(cudaError_t status, const char* action) const { check(status, properties_.name, action); }

  void prepare(const Kernel& kernel) {
    if (starts_early_.contains(&kernel)) return;
    const std::string action = "load the kernel \"" + kernel.name + '"';
    require(cudaFuncSetAttribute(kernel.entry, cudaFuncAttributeMaxDynamicSharedMemorySize, properties_.shared_bytes),
            action.c_str());
    // Kernels can share a multiprocessor only if they divide its memory alike.
    require(cudaFuncSetAttribute(kernel.entry, cudaFuncAttributePreferredSharedMemoryCarveout,
                                 cudaSharedmemCarveoutMaxShared),
            action.c_str());
    cudaFuncAttributes compiled{};
    require(cudaFuncGetAttributes(&compiled, kernel.entry), action.c_str());
    int driver = 0;
    require(cudaDriverGetVersion(&driver), action.c_str());
    // Code for older cards does not wait for earlier launches, and graphs from before CUDA 12.3 cannot overlap them.
    starts_early_[&kernel] = compiled.ptxVersion >= 90 && std::min(driver, CUDART_VERSION) >= 12030;
  }

  cudaError_t capture(const Launch& launch) {
    cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{.gridDim = dim3(launch.grid.x, launch.grid.y, launch.grid.z),
                                    .blockDim = dim3(launch.kernel->threads),
                                    .dynamicSmemBytes = static_cast<size_t>(launch.shared_bytes),
                                    .stream = capture_stream_,
                                    .attrs = &early,
                                    .numAttrs = starts_early_[launch.kernel] ? 1U : 0U};
    void* task = const_cast<std::byte*>(launch.task.data());
    return cudaLaunchKernelExC(&config, launch.kernel->entry, &task);
  }

  // On the thread's own stream, after the work that the card has been given so far.
  void copy_aside(std::byte* to, const std::byte* from, size_t bytes, const char* action) {
    cudaStream_t main = stream();
    cudaEvent_t event = nullptr;
    require(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), action);
    const std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> owner(event, cudaEventDestroy);
    require(cudaEventRecord(event, main), action);
    require(cudaEventSynchronize(event), action);
    require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread), action);
    require(cudaStreamSynchronize(cudaStreamPerThread), action);
  }

  // Also makes this the thread's device. A card that is never used gets no context, which would take its memory.
  cudaStream_t stream() {
    require(cudaSetDevice(index_), "be opened");
    std::call_once(opened_, [this] {
      for (cudaStream_t* stream : {&stream_, &capture_stream_})
        require(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking), "make a stream");
      require(cudaDeviceGetDefaultMemPool(&pool_, index_), "find its memory pool");
      // Otherwise each wait gives freed pages back to the driver, and taking them again is slow.
      uint64_t kept = UINT64_MAX;
      require(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept), "set up its memory pool");
    });
    return stream_;
  }

  int index_;
  GpuProperties properties_;
  std::vector<Kernel> kernels_;
  std::once_flag opened_;
  cudaStream_t stream_ = nullptr;
  cudaMemPool_t pool_ = nullptr;

  std::mutex capturing_;
  cudaStream_t capture_stream_ = nullptr;
  std::map<const Kernel*, bool> starts_early_;  // for those that are prepared
};

}  // namespace

extern "C" [[gnu::visibility("default")]] void KHIPU_FIND_GPUS(std::vector<std::unique_ptr<Gpu>>& found) {
  int count = 0;
  check(cudaGetDeviceCount(&count), "CUDA", "look for GPUs");
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "CUDA", "describe a GPU");
    auto card = std::make_unique<Card>(index, properties);
    if (card->properties().capability >= kLeastCapability) found.push_back(std::move(card));
  }
  if (found.empty()) fail("none of the {} GPUs has compute capability 8.0 or later", count);
}

}  // namespace khipu::cuda
