khipu_floor(engine LEVEL 4 ON base formats tokenizer jinja compute memory models chat grammar)
file(GLOB run_once CONFIGURE_DEPENDS engine_errands.cpp gpu_placement.cpp memory_plan.cpp selftest/*.cpp)
set_source_files_properties(${run_once} PROPERTIES COMPILE_OPTIONS -O0)

if(KHIPU_TESTS)
  # Its 100,000 requests take longer than optimising it does.
  set_source_files_properties(scheduler_test.cpp PROPERTIES COMPILE_OPTIONS -O1)
  foreach(bench constraint_bench scheduler_bench threads_bench)
    add_executable(${bench} ${PROJECT_SOURCE_DIR}/tests/programs/${bench}.cpp)
    target_link_libraries(${bench} PRIVATE khipu_engine)
    set_target_properties(${bench} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  endforeach()
endif()
