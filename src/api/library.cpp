// Calls that take no handle: names of statuses, the log and the devices.
#include <array>

#include "api/boundary.h"
#include "base/log_sink.h"
#include "base/machine.h"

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

int32_t khipu_device_count() { return 1; }

khipu_status khipu_device_get_info(int32_t device, khipu_device_info* info) {
  return guarded([&] {
    check_device(device);
    write_struct({.name = "CPU", .free_bytes = available_memory()}, info, "info");
  });
}
