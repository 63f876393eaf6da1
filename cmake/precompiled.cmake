# khipu_precompile(TARGET) spares the target's sources parsing the standard library, which is a third of a build.
#
# CMake's own precompiled headers suit one level of optimisation for each target, and clang-tidy cannot read GCC's.
# GCC instead takes whichever file in a folder NAME.gch suits its flags, and Clang does not look there.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT KHIPU_SANITIZE)
  set(precompiled_folder ${PROJECT_BINARY_DIR}/precompiled)
  file(MAKE_DIRECTORY ${precompiled_folder}/precompiled.h.gch)
  file(CREATE_LINK ${CMAKE_CURRENT_LIST_DIR}/precompiled.h ${precompiled_folder}/precompiled.h SYMBOLIC)
  separate_arguments(user_flags NATIVE_COMMAND "${CMAKE_CXX_FLAGS}")
  foreach(level O0 O2)
    set(output ${precompiled_folder}/precompiled.h.gch/${level})
    add_custom_command(OUTPUT ${output} DEPFILE ${precompiled_folder}/${level}.d VERBATIM
      COMMAND ${CMAKE_CXX_COMPILER} ${user_flags} -std=c++20 -${level} -fPIC -fvisibility=hidden -ffp-contract=off
        -MD -MF ${precompiled_folder}/${level}.d -x c++-header ${precompiled_folder}/precompiled.h -o ${output})
    list(APPEND precompiled_files ${output})
  endforeach()
  add_custom_target(precompiled DEPENDS ${precompiled_files})
endif()

function(khipu_precompile target)
  if(TARGET precompiled)
    add_dependencies(${target} precompiled)
    target_compile_options(${target} PRIVATE -I${precompiled_folder} "SHELL:-include precompiled.h")
  endif()
endfunction()
