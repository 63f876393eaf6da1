#include "base/machine.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;

// A made-up /proc and /sys. The affinity mask is the real one, so quotas show only where it has two CPUs or more.
class Machine : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(sched_getaffinity(0, sizeof mask_, &mask_), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &mask_)) cpus_.push_back(cpu);
    }
    write("proc/meminfo", "MemTotal:  9000 kB\nMemFree:  1000 kB\nMemAvailable:  8000 kB\n");
  }

  void TearDown() override {
    sched_setaffinity(0, sizeof mask_, &mask_);
    fs::remove_all(root_);
  }

  void write(const fs::path& name, const std::string& text) const {
    fs::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }

  int threads() const { return default_thread_count(root_); }

  const fs::path root_ = testing::TempDir() + "khipu_machine_" + std::to_string(getpid());
  cpu_set_t mask_{};
  std::vector<int> cpus_;
};

TEST_F(Machine, ThreadsFollowTheAffinityMask) {
  EXPECT_EQ(threads(), cpus_.size());
  cpu_set_t one{};
  CPU_SET(cpus_.back(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
  EXPECT_EQ(threads(), 1);
}

TEST_F(Machine, TheTwoThreadsOfACoreCountOnce) {
  for (size_t index = 0; index < cpus_.size(); ++index) {
    write("sys/devices/system/cpu/cpu" + std::to_string(cpus_[index]) + "/topology/thread_siblings_list",
          std::to_string(cpus_[index / 2 * 2]) + (index < 2 ? "-" : ",") + std::to_string(cpus_.back()) + "\n");
  }
  EXPECT_EQ(threads(), divide_up<size_t>(cpus_.size(), 2));
}

TEST_F(Machine, ThreadsObeyAVersion2QuotaOfAnyAncestor) {
  write("proc/self/cgroup", "0::/outer/inner\n");
  write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  EXPECT_EQ(threads(), cpus_.size());
  for (const char* quota : {"199999 100000\n", "10000 100000\n"}) {
    write("sys/fs/cgroup/outer/cpu.max", quota);
    EXPECT_EQ(threads(), 1) << quota;
  }
  write("sys/fs/cgroup/outer/cpu.max", "100000 50000\n");
  EXPECT_EQ(threads(), std::min<size_t>(cpus_.size(), 2));
}

// In a container the group's folder is mounted as the top one.
TEST_F(Machine, ThreadsObeyAVersion1Quota) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(threads(), cpus_.size());
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000\n");
  EXPECT_EQ(threads(), 1);
}

TEST_F(Machine, MemoryIsWhatALimitLeavesBesideCachedFiles) {
  EXPECT_EQ(available_memory(root_), 8000 * kKiB);
  write("proc/self/cgroup", "3:memory:/old\n0::/new\n");
  write("sys/fs/cgroup/new/memory.max", "max\n");
  EXPECT_EQ(available_memory(root_), 8000 * kKiB);
  write("sys/fs/cgroup/new/memory.max", "5000\n");
  write("sys/fs/cgroup/new/memory.stat", "inactive_anon 7\nanon 1000\nfile 3000\n");
  EXPECT_EQ(available_memory(root_), 4000);
  write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "3000\n");
  write("sys/fs/cgroup/memory/old/memory.stat", "rss 1\ntotal_cache 900\ntotal_rss 500\n");
  EXPECT_EQ(available_memory(root_), 2500);
  write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "400\n");
  EXPECT_EQ(available_memory(root_), 0);
}

}  // namespace
}  // namespace khipu
