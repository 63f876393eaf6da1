khipu_floor(compute LEVEL 2 ON base formats EXCLUDE "/cpu/simd/")

# cpu/simd, compiled into the namespace `name` with the instructions of `header`.
function(khipu_kernel_set name header)
  file(GLOB sources CONFIGURE_DEPENDS cpu/simd/*.cpp)
  add_library(kernels_${name} OBJECT ${sources})
  target_compile_definitions(kernels_${name} PRIVATE
    KHIPU_ISA=${name} KHIPU_ISA_NAME="${name}" KHIPU_ISA_HEADER="compute/cpu/simd/${header}")
  target_compile_options(kernels_${name} PRIVATE -mavx2 -mfma -mf16c -fno-math-errno ${ARGN})
  # GCC 12's own intrinsics set these off.
  target_compile_options(kernels_${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>)
  target_include_directories(kernels_${name} PRIVATE ${PROJECT_BINARY_DIR}/floors/compute)
  target_link_libraries(kernels_${name} PRIVATE khipu_formats)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  khipu_kernel_set(avx2 avx2.h)
  khipu_kernel_set(avx512 avx512.h -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  target_sources(khipu_compute PRIVATE $<TARGET_OBJECTS:kernels_avx2> $<TARGET_OBJECTS:kernels_avx512>)
endif()

if(TARGET compute_test AND TARGET kernels_avx2)
  find_path(SIMDE_INCLUDE simde/x86/avx512.h REQUIRED)
  # Optimising the emulation takes minutes, and the tests that run it take seconds.
  khipu_kernel_set(emulated_avx512 avx512.h -O0 -Wno-psabi -DKHIPU_EMULATE_AVX512)
  target_include_directories(kernels_emulated_avx512 SYSTEM PRIVATE ${SIMDE_INCLUDE})
  set_target_properties(kernels_emulated_avx512 PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(compute_test PRIVATE kernels_emulated_avx512)
endif()
