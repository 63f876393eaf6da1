#include "base/error.h"
#include "compute/cpu/program.h"

namespace khipu::cpu {

void compile(Program& /*program*/, const Convolve& /*op*/, const Site& /*site*/) {
  fail("the CPU has no kernel for Convolve");
}

void compile(Program& /*program*/, const SelectiveScan& /*op*/, const Site& /*site*/) {
  fail("the CPU has no kernel for SelectiveScan");
}

}  // namespace khipu::cpu
