// Checks a GPU's kernels against the CPU, whose own have the bits of the scalar twins, and against themselves in other
// batches.
#pragma once

#include <functional>
#include <string>

#include "compute/network.h"

namespace khipu {

struct CaseResult {
  std::string name;
  double error = 0, tolerance = 0;  // as shares of the result's root mean square
  std::string failure;              // empty if it passed
};

// Runs the cases whose names contain `filter`. Returns the names of the kernels that none of them launched.
std::vector<std::string> run_selftest(const GpuShare& gpu, const std::string& filter,
                                      const std::function<void(const CaseResult&)>& report);

}  // namespace khipu
