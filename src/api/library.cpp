// Calls that take no handle: names of statuses, the log and the devices.
#include <unistd.h>

#include <array>

#include "api/boundary.h"
#include "base/log_sink.h"
#include "base/machine.h"
#include "compute/cuda/library.h"

using namespace khipu;
using namespace khipu::api;

static_assert(KHIPU_LOG_DEBUG == static_cast<int>(LogLevel::kDebug) &&
              KHIPU_LOG_ERROR == static_cast<int>(LogLevel::kError));

const char* khipu_status_name(khipu_status status) {
  static constexpr std::array kNames = {"KHIPU_OK",
                                        "KHIPU_INVALID_ARGUMENT",
                                        "KHIPU_INVALID_BATCH",
                                        "KHIPU_CONTEXT_FULL",
                                        "KHIPU_OUT_OF_MEMORY",
                                        "KHIPU_ABORTED",
                                        "KHIPU_REFUSED",
                                        "KHIPU_NOT_FOUND",
                                        "KHIPU_BUFFER_TOO_SMALL",
                                        "KHIPU_FILE_ERROR",
                                        "KHIPU_BAD_MODEL",
                                        "KHIPU_BAD_STATE",
                                        "KHIPU_BAD_CHAT",
                                        "KHIPU_BUSY",
                                        "KHIPU_INTERNAL_ERROR"};
  return status >= 0 && status < std::ssize(kNames) ? kNames[status] : "an unknown status";
}

khipu_status khipu_set_log(khipu_log_level lowest, khipu_log_callback callback, void* data) {
  return guarded([&] {
    check_range(lowest, KHIPU_LOG_DEBUG, KHIPU_LOG_ERROR, "lowest");
    const auto pass_on = [callback, data](LogLevel level, const std::string& line) {
      callback(static_cast<khipu_log_level>(level), line.c_str(), data);
    };
    set_log_sink(callback == nullptr ? LogSink() : pass_on);
    set_log_level(static_cast<LogLevel>(lowest));
  });
}

int32_t khipu_device_count() {
  int32_t count = 1;
  guarded([&] { count += static_cast<int32_t>(cuda::find_gpus().all.size()); });
  return count;
}

khipu_status khipu_device_get_info(int32_t device, khipu_device_info* info) {
  return guarded([&] {
    check_device(device);
    if (device == 0) {
      const auto total = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
      return write_struct({.name = "CPU", .free_bytes = available_memory(), .total_bytes = total}, info, "info");
    }
    static const std::vector<std::string> names = [] {
      std::vector<std::string> all;
      while (all.size() < cuda::find_gpus().all.size()) all.push_back(cuda::gpu_name(all.size()));
      return all;
    }();
    cuda::Gpu& gpu = *cuda::find_gpus().all[device - 1];
    write_struct({.name = names[device - 1].c_str(),
                  .free_bytes = gpu.free_bytes(),
                  .total_bytes = gpu.properties().total_bytes},
                 info, "info");
  });
}
