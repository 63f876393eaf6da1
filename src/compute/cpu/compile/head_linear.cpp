#include "base/error.h"
#include "compute/cpu/program.h"

namespace khipu::cpu {

void compile(Program& /*program*/, const HeadLinear& /*op*/, const Site& /*site*/) {
  fail("the CPU has no kernel for HeadLinear");
}

}  // namespace khipu::cpu
