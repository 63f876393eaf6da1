#pragma once

#include <memory>

#include "compute/device.h"
#include "compute/plan.h"

namespace khipu::cpu {

struct Kernels;

struct DeviceOptions {
  StepLimits limits;
  int threads = 1;
  const Kernels* kernels = nullptr;  // null: chosen_kernels()
};

// The plan must outlive the device.
std::unique_ptr<Device> make_device(const Plan& plan, const DeviceOptions& options);

// What a device takes for a full step.
size_t scratch_bytes(const Plan& plan, StepLimits limits);

}  // namespace khipu::cpu
