// Real cards, through CUDA's runtime. Each has one stream, so its work is done in the order of the calls.
#include <cuda_runtime_api.h>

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
        kernels_(all_kernels()) {}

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

  // Built node by node, since capturing the stream would take in other threads' copies.
  std::unique_ptr<Graph> make_graph(std::span<const Launch> launches) override {
    stream();
    cudaGraph_t graph = nullptr;
    require(cudaGraphCreate(&graph, 0), "start a graph");
    const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> owner(graph, cudaGraphDestroy);
    cudaGraphNode_t last = nullptr;
    for (const Launch& launch : launches) {
      void* task = const_cast<std::byte*>(launch.task.data());
      const cudaKernelNodeParams node{.func = const_cast<void*>(launch.kernel->entry),
                                      .gridDim = dim3(launch.grid.x, launch.grid.y, launch.grid.z),
                                      .blockDim = dim3(launch.kernel->threads),
                                      .sharedMemBytes = static_cast<unsigned>(launch.shared_bytes),
                                      .kernelParams = &task};
      const std::string action = "launch the kernel \"" + launch.kernel->name + '"';
      require(cudaFuncSetAttribute(node.func, cudaFuncAttributeMaxDynamicSharedMemorySize, properties_.shared_bytes),
              action.c_str());
      cudaGraphNode_t before = last;
      require(
          cudaGraphAddKernelNode(&last, graph, before == nullptr ? nullptr : &before, before == nullptr ? 0 : 1, &node),
          action.c_str());
    }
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
      require(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "make a stream");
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
