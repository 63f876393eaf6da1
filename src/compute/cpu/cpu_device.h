#pragma once

#include <memory>

#include "base/row_codec.h"
#include "compute/device.h"
#include "compute/plan.h"

namespace khipu::cpu {

struct Kernels;
class WeightStore;

// Holds the repacked weights of all the devices that are given it.
std::shared_ptr<WeightStore> make_weight_store();
// What repacking them all would take.
size_t repacked_bytes(WeightStore& weights);

struct DeviceOptions {
  StepLimits limits;
  int threads = 1;
  std::shared_ptr<WeightStore> weights;  // null: one of its own
  const Kernels* kernels = nullptr;      // null: chosen_kernels()
  bool only_counts = false;              // then it starts no thread, maps no memory, and must not run
};

// The plan must outlive each.
std::unique_ptr<Device> make_device(const Plan& plan, const DeviceOptions& options);
std::unique_ptr<DevicePart> make_part(const Plan& plan, const DeviceOptions& options);
std::unique_ptr<RowCodec> make_row_codec(const Plan& plan);

}  // namespace khipu::cpu
