# khipu_floor(NAME LEVEL n [ON folder...] [EXCLUDE regex])
#
# Makes the library khipu_NAME from the sources under the current folder. `*_test.cpp` files become the program
# NAME_test, and each `X_fuzz.cpp` a libFuzzer program X_fuzz.
#
# src/ is on no include path. Each folder is reached through a link of its own, which only the targets that stand ON
# it can see, so an upward include does not compile.
function(khipu_floor name)
  cmake_parse_arguments(PARSE_ARGV 1 floor "" "LEVEL;EXCLUDE" "ON")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(floor_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${floor_EXCLUDE}")
  endif()
  set(tests ${sources})
  set(fuzzers ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cpp$")
  list(FILTER fuzzers INCLUDE REGEX "_fuzz\\.cpp$")
  list(FILTER sources EXCLUDE REGEX "_(test|fuzz)\\.cpp$")

  set(include_root ${PROJECT_BINARY_DIR}/floors/${name})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/${name} SYMBOLIC)
  add_library(khipu_${name} STATIC ${sources})
  khipu_precompile(khipu_${name})
  target_include_directories(khipu_${name} PUBLIC ${include_root})
  set_target_properties(khipu_${name} PROPERTIES KHIPU_LEVEL ${floor_LEVEL})
  foreach(lower IN LISTS floor_ON)
    get_target_property(lower_level khipu_${lower} KHIPU_LEVEL)
    if(NOT lower_level LESS floor_LEVEL)
      message(FATAL_ERROR "src/${name} (floor ${floor_LEVEL}) cannot stand on src/${lower} (floor ${lower_level})")
    endif()
    target_link_libraries(khipu_${name} PUBLIC khipu_${lower})
  endforeach()

  if(KHIPU_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE khipu_${name} GTest::gmock GTest::gtest_main)
    target_compile_definitions(${name}_test PRIVATE KHIPU_FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
    khipu_precompile(${name}_test)
    # Optimising GoogleTest's macros takes far longer than running them.
    target_compile_options(${name}_test PRIVATE -O0)
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST)
  endif()

  foreach(source IN LISTS fuzzers)
    get_filename_component(fuzzer ${source} NAME_WE)
    if(KHIPU_FUZZ)
      add_executable(${fuzzer} ${source})
      target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
      add_dependencies(fuzzers ${fuzzer})
    else()
      # Never linked: this gives the linter its compile command.
      add_library(${fuzzer} OBJECT EXCLUDE_FROM_ALL ${source})
    endif()
    target_link_libraries(${fuzzer} PRIVATE khipu_${name})
  endforeach()
endfunction()
