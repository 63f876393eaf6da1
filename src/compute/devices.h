// Makes the devices that run a network's plans, wherever their nodes have their homes.
#pragma once

#include "base/page_keeper.h"
#include "compute/cpu/cpu_device.h"
#include "compute/network.h"

namespace khipu {

// The network must outlive it, and it must outlive its devices.
class Devices {
 public:
  enum class Mode { kRun, kOnlyCount };  // the second allocates nothing, and its devices must not run

  Devices(const Network& network, Mode mode);
  ~Devices();

  // Throws if a GPU lacks the memory.
  std::unique_ptr<Device> make(const Plan& plan, const cpu::DeviceOptions& given);
  const std::shared_ptr<PageKeeper>& page_keeper() const;

  struct GpuUse {
    size_t weights = 0, scratch = 0;  // in bytes, for the devices made so far
    // Of a page or a state, whichever has the most there or the least: the share of its bytes that lies on this GPU.
    double greatest_share = 0, least_share = 0;
  };
  std::vector<GpuUse> gpu_use() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace khipu
