// What this process may use of the machine.
#pragma once

#include <cstdint>
#include <filesystem>

namespace khipu {

// `root` is where /proc and /sys are found.

// The physical cores in the affinity mask, cut to the cgroup's CPU quota rounded down, and at least 1.
int default_thread_count(const std::filesystem::path& root = "/");

// Bytes that can be taken without swapping, within the cgroup's limit.
uint64_t available_memory(const std::filesystem::path& root = "/");

// Bytes that this process holds and no file backs.
uint64_t private_memory();

}  // namespace khipu
