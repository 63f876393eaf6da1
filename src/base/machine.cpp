#include "base/machine.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/bytes.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;

// The number at `index` among a file's words. Nothing for a missing file, and for "max" or -1, which mean no limit.
std::optional<int64_t> number_in(const fs::path& path, int index = 0) {
  std::ifstream file(path);
  int64_t number = -1;
  for (int word = 0; word <= index; ++word) file >> number;
  return file && number >= 0 ? std::optional(number) : std::nullopt;
}

// The number after `label` in a file of "label number" lines.
int64_t labelled_number_in(const fs::path& path, std::string_view label) {
  std::ifstream file(path);
  int64_t number = 0;
  for (std::string word; file >> word;) {
    if (word == label && file >> number) break;
  }
  return number;
}

// This process's cgroup and all its ancestors, whose limits also bind it, in version 2 and under a version 1
// controller.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(memberships, id, ':') &&
                                           std::getline(memberships, controllers, ':') &&
                                           std::getline(memberships, group);) {
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    folders.push_back(root / "sys/fs/cgroup" / (controllers.empty() ? "" : controller));
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

int allowed_cores(const fs::path& root) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return static_cast<int>(std::thread::hardware_concurrency());
  // Two hardware threads of one core share its vector units, so the second adds nothing.
  std::set<int64_t> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const fs::path siblings = root / fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu);
    cores.insert(number_in(siblings).value_or(cpu));
  }
  return static_cast<int>(cores.size());
}

}  // namespace

int default_thread_count(const fs::path& root) {
  int64_t threads = allowed_cores(root);
  const auto obey = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (quota && period > 0) threads = std::min(threads, *quota / *period);
  };
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    obey(number_in(folder / "cpu.max"), number_in(folder / "cpu.max", 1));
    obey(number_in(folder / "cpu.cfs_quota_us"), number_in(folder / "cpu.cfs_period_us"));
  }
  return static_cast<int>(std::max<int64_t>(threads, 1));
}

uint64_t private_memory() { return labelled_number_in("/proc/self/status", "RssAnon:") * kKiB; }

uint64_t available_memory(const fs::path& root) {
  int64_t bytes = labelled_number_in(root / "proc/meminfo", "MemAvailable:") * static_cast<int64_t>(kKiB);
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    // Cached files count towards a cgroup's usage but give way, so only anonymous memory is subtracted.
    const auto obey = [&](const char* limit_file, std::string_view used_label) {
      if (const auto limit = number_in(folder / limit_file)) {
        bytes = std::min(bytes, *limit - labelled_number_in(folder / "memory.stat", used_label));
      }
    };
    obey("memory.max", "anon");
    obey("memory.limit_in_bytes", "total_rss");
  }
  return std::max<int64_t>(bytes, 0);
}

}  // namespace khipu
