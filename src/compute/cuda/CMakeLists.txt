# The code that plans for a GPU is part of khipu_compute. The kernels are in two libraries that khipu may load, and that
# are built only when they are named: `khipu-cuda` for real cards, and `khipu-cuda-emulator` for the host.
set(KHIPU_CUDA_ARCHITECTURES native CACHE STRING "The GPUs to compile for, such as 80;90")
option(KHIPU_INSTALL_CUDA "Install the CUDA library too, if it has been built" ON)
option(KHIPU_CUDA_STRICT "Make nvcc's warnings and spilled registers errors" OFF)

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cu)
file(GLOB run_once CONFIGURE_DEPENDS compile/*.cpp)
list(FILTER run_once EXCLUDE REGEX "attention")
set_source_files_properties(${run_once} products.cpp product_shapes.cpp program.cpp row_chain.cpp recurrences.cpp limits.cpp support.cpp
  ../devices.cpp ../op_needs.cpp ../placement.cpp ../split_plan.cpp
  TARGET_DIRECTORY khipu_compute PROPERTIES COMPILE_OPTIONS -O0)

# The libraries' export is named after the headers that they share with khipu.
file(GLOB shared_headers CONFIGURE_DEPENDS gpu.h tasks/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shared_headers})
foreach(header IN LISTS shared_headers)
  file(SHA256 ${header} own)
  string(SHA256 interface "${interface}${own}")
endforeach()
set_source_files_properties(library.cpp TARGET_DIRECTORY khipu_compute
  PROPERTIES COMPILE_DEFINITIONS KHIPU_FIND_GPUS_NAME="khipu_find_gpus_${interface}")
set_source_files_properties(runtime/runtime.cpp emulator/emulated_gpu.cpp
  PROPERTIES COMPILE_DEFINITIONS KHIPU_FIND_GPUS=khipu_find_gpus_${interface})
target_link_libraries(khipu_compute PRIVATE ${CMAKE_DL_LIBS})

function(khipu_gpu_library name)
  add_library(${name} MODULE EXCLUDE_FROM_ALL ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_BINARY_DIR}/floors/compute)
  target_link_libraries(${name} PRIVATE khipu_formats)
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

find_library(BOOST_CONTEXT boost_context)
if(KHIPU_TESTS AND BOOST_CONTEXT AND NOT CMAKE_CROSSCOMPILING)
  add_library(emulator OBJECT EXCLUDE_FROM_ALL emulator/block_runner.cpp emulator/instructions.cpp)
  target_include_directories(emulator PUBLIC ${PROJECT_BINARY_DIR}/floors/compute)
  target_link_libraries(emulator PUBLIC khipu_formats ${BOOST_CONTEXT})
  khipu_gpu_library(khipu-cuda-emulator emulator/emulated_gpu.cpp ${kernel_sources})
  target_link_libraries(khipu-cuda-emulator PRIVATE emulator)
  # A GPU faults at a misaligned address. Kernels also view shared memory as several types, with barriers between.
  set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
    "-O1;-fsanitize=alignment;-fsanitize-undefined-trap-on-error;-fno-strict-aliasing;-Wno-unknown-pragmas")

  add_executable(emulator_test EXCLUDE_FROM_ALL emulator/emulator_test.cpp)
  target_link_libraries(emulator_test PRIVATE emulator GTest::gmock GTest::gtest_main)
  target_compile_options(emulator_test PRIVATE -O0)
  khipu_precompile(emulator_test)
  set_target_properties(emulator_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()

find_program(NVCC nvcc PATHS /usr/local/cuda/bin)
if(NVCC AND NOT CMAKE_CROSSCOMPILING)
  find_package(CUDAToolkit QUIET)
endif()
if(NOT CUDAToolkit_FOUND)
  return()
endif()

# CMake before 3.25.2 cannot ask nvcc for C++20, so it is called by hand.
set(nvcc_flags -std=c++20 -O3 --fmad=false --expt-relaxed-constexpr -Xcompiler=-fPIC,-fvisibility=hidden)
if(KHIPU_CUDA_STRICT)
  list(APPEND nvcc_flags --Werror=all-warnings -Xptxas=--warn-on-spills,--warning-as-error)
endif()
foreach(architecture IN LISTS KHIPU_CUDA_ARCHITECTURES)
  if(architecture STREQUAL "native")
    list(APPEND nvcc_flags -arch=native)
  else()
    list(APPEND nvcc_flags -gencode=arch=compute_${architecture},code=sm_${architecture})
  endif()
endforeach()
foreach(floor base formats compute)
  list(APPEND nvcc_flags -I${PROJECT_BINARY_DIR}/floors/${floor})
endforeach()
foreach(source IN LISTS kernel_sources)
  get_filename_component(name ${source} NAME_WE)
  add_custom_command(OUTPUT ${name}.o DEPENDS ${source} DEPFILE ${name}.d VERBATIM COMMENT "Compiling ${name}.cu with nvcc"
    COMMAND ${NVCC} ${nvcc_flags} -MD -MF ${name}.d -c ${source} -o ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  list(APPEND kernel_objects ${name}.o)
endforeach()
khipu_gpu_library(khipu-cuda runtime/runtime.cpp ${kernel_objects})
target_link_libraries(khipu-cuda PRIVATE CUDA::cudart_static)
if(KHIPU_INSTALL_CUDA)
  install(TARGETS khipu-cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT program OPTIONAL)
endif()
