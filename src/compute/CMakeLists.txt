khipu_floor(compute LEVEL 2 ON base formats EXCLUDE "/(cpu/simd|cuda/emulator|cuda/runtime)/")
add_subdirectory(cuda)

# cpu/simd, compiled into the namespace `name` with the instructions of `header`. Further arguments are compiler flags.
# A set named emulated_* lets the tests run a set's source on CPUs that lack its instructions.
function(khipu_kernel_set name header)
  file(GLOB sources CONFIGURE_DEPENDS cpu/simd/*.cpp)
  add_library(kernels_${name} OBJECT ${sources})
  target_compile_definitions(kernels_${name} PRIVATE
    KHIPU_ISA=${name} KHIPU_ISA_NAME="${name}" KHIPU_ISA_HEADER="compute/cpu/simd/isa/${header}")
  target_compile_options(kernels_${name} PRIVATE -fno-math-errno ${ARGN})
  # GCC 12's own intrinsics set these off.
  target_compile_options(kernels_${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>)
  target_include_directories(kernels_${name} PRIVATE ${PROJECT_BINARY_DIR}/floors/compute)
  target_link_libraries(kernels_${name} PRIVATE khipu_formats)
  if(name MATCHES "^emulated_")
    # Optimising the emulation takes minutes, and the tests that run it take seconds.
    target_compile_options(kernels_${name} PRIVATE -O0)
    set_target_properties(kernels_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    target_link_libraries(compute_test PRIVATE kernels_${name})
  else()
    target_sources(khipu_compute PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  khipu_kernel_set(avx2 avx2.h ${avx2})
  khipu_kernel_set(avxvnni avx2.h ${avx2} -DKHIPU_VNNI -mavxvnni)
  khipu_kernel_set(avx512bw avx512.h ${avx512})
  khipu_kernel_set(avx512 avx512.h ${avx512} -DKHIPU_VNNI -mavx512vnni)
  # Each differs from another by a few lines, which the linter need not read the whole folder again for.
  set_target_properties(kernels_avxvnni kernels_avx512bw PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  if(TARGET compute_test)
    khipu_kernel_set(emulated_avxvnni avx2.h ${avx2} -DKHIPU_VNNI)
    khipu_kernel_set(emulated_avx512 avx512.h ${avx2} -Wno-psabi -DKHIPU_VNNI -DKHIPU_EMULATE_AVX512)
    find_path(SIMDE_INCLUDE simde/x86/avx512.h REQUIRED)
    target_include_directories(kernels_emulated_avx512 SYSTEM PRIVATE ${SIMDE_INCLUDE})
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  khipu_kernel_set(neon neon.h -march=armv8.2-a+dotprod)
  khipu_kernel_set(i8mm neon.h -march=armv8.2-a+dotprod+i8mm)
endif()
