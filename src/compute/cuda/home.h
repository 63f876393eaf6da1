#pragma once

#include "compute/cuda/page_mirror.h"
#include "compute/cuda/weights.h"
#include "compute/device.h"

namespace khipu::cuda {

// All that one context keeps on one GPU.
struct Home {
  Home(const GpuShare& own, PageMirror& mirror, bool only_counts)
      : share(own), pages(mirror), weights(own, only_counts), scratch(own, only_counts) {}

  const GpuShare& share;
  PageMirror& pages;
  Weights weights;
  Arena scratch;
};

// For a part of a SplitPlan. Both must outlive it.
std::unique_ptr<DevicePart> make_part(const Plan& plan, StepLimits limits, Home& home);

}  // namespace khipu::cuda
