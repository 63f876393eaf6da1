#include "compute/cpu/kernels.h"

#include <string>

#include "base/error.h"
#include "base/files.h"
#include "compute/cpu/twins/twins.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace khipu::cpu {

KHIPU_DECLARE_KERNEL_SET(avx2)
KHIPU_DECLARE_KERNEL_SET(avxvnni)
KHIPU_DECLARE_KERNEL_SET(avx512bw)
KHIPU_DECLARE_KERNEL_SET(avx512)
KHIPU_DECLARE_KERNEL_SET(neon)
KHIPU_DECLARE_KERNEL_SET(i8mm)

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> sets = {&twins::kernels()};
#if defined(__x86_64__)
  // Every CPU with these two also has F16C.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  sets.push_back(&avx2::kernels());
  // Clang 14 has no name for this feature.
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (__get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && eax & bit_AVXVNNI) sets.push_back(&avxvnni::kernels());
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    sets.push_back(&avx512bw::kernels());
    if (__builtin_cpu_supports("avx512vnni")) sets.push_back(&avx512::kernels());
  }
#elif defined(__aarch64__)
  if (!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) return sets;
  sets.push_back(&neon::kernels());
  if (getauxval(AT_HWCAP2) & HWCAP2_I8MM) sets.push_back(&i8mm::kernels());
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
