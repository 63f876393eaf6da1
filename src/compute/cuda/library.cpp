#include "compute/cuda/library.h"

#include <dlfcn.h>

#include <cstdlib>

#include "base/error.h"

namespace khipu::cuda {
namespace {

FoundGpus load() try {
  const char* named = std::getenv("KHIPU_CUDA_LIBRARY");
  const char* file = named != nullptr ? named : "libkhipu-cuda.so";
  void* library = dlopen(file, RTLD_NOW);
  if (library == nullptr) fail("the CUDA library was not loaded ({})", dlerror());
  const auto find = reinterpret_cast<FindGpus>(dlsym(library, KHIPU_FIND_GPUS_NAME));
  if (find == nullptr) fail("{} is not the CUDA library of this build of khipu", file);
  FoundGpus found{.why_none = "CUDA lists no GPU"};
  find(found.all);
  return found;
} catch (const std::runtime_error& failure) {
  return {.why_none = failure.what()};
}

}  // namespace

const FoundGpus& find_gpus() {
  // Never destroyed, as the driver may have shut down by then.
  static const FoundGpus& found = *new FoundGpus(load());
  return found;
}

size_t gpu_index(const std::string& name) {
  for (size_t index = 0; index < find_gpus().all.size(); ++index) {
    if (name == gpu_name(index)) return index;
  }
  fail("there is no device \"{}\": see `khipu run --list-devices`", name);
}

}  // namespace khipu::cuda
