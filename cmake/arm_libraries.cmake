# For the preset `arm`, which cross-compiles the kernels and their tests. It makes the libraries that they need from the
# sources and headers of this machine's packages, so that no arm64 package has to be installed.
add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
foreach(library gtest gtest_main gmock)
  target_compile_options(${library} PRIVATE -O0)
endforeach()

add_library(fmt::fmt INTERFACE IMPORTED)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)

foreach(package gtest fmt nlohmann_json)
  file(TOUCH ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}-config.cmake)
endforeach()
