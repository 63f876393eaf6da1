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
};

// The plan must outlive both.
std::unique_ptr<Device> make_device(const Plan& plan, const DeviceOptions& options);
std::unique_ptr<RowCodec> make_row_codec(const Plan& plan);

// What make_device would set aside. It starts no thread and maps no memory.
size_t scratch_bytes(const Plan& plan, const DeviceOptions& options);

}  // namespace khipu::cpu
