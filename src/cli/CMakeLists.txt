find_package(CLI11 REQUIRED)

set(lower_floors base formats hub tokenizer jinja compute memory models chat engine)
foreach(folder IN LISTS lower_floors)
  if(NOT TARGET khipu_${folder})
    list(REMOVE_ITEM lower_floors ${folder})
  endif()
endforeach()
khipu_floor(cli LEVEL 6 ON ${lower_floors} EXCLUDE "/main\\.cpp$")
target_link_libraries(khipu_cli PRIVATE CLI11::CLI11)
# Optimising CLI11 takes far longer than any command line takes to parse.
set_source_files_properties(flags.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(khipu main.cpp)
target_link_libraries(khipu PRIVATE khipu_cli)
target_compile_definitions(khipu PRIVATE KHIPU_VERSION="${PROJECT_VERSION}")
install(TARGETS khipu)
