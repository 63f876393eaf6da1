#include "compute/cpu/kernels.h"

#include <string>

#include "base/error.h"
#include "base/files.h"
#include "compute/cpu/twins/twins.h"

namespace khipu::cpu {

// Both are simd/table.cpp.
namespace avx2 {
const Kernels& kernels();
}
namespace avx512 {
const Kernels& kernels();
}

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> sets = {&twins::kernels()};
#if defined(__x86_64__)
  // Every CPU with these two also has F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  sets.push_back(&avx2::kernels());
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512vnni")) {
    sets.push_back(&avx512::kernels());
  }
#endif
  return sets;
}

const Kernels& chosen_kernels() {
  const std::vector<const Kernels*> sets = supported_kernels();
  const std::string wanted = environment("KHIPU_ISA");
  if (wanted.empty()) return *sets.back();
  std::string names;
  for (const Kernels* set : sets) {
    if (set->name == wanted) return *set;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", set->name);
  }
  fail("KHIPU_ISA is '{}', which this CPU cannot run; it can run: {}", wanted, names);
}

}  // namespace khipu::cpu
