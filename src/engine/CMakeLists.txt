khipu_floor(engine LEVEL 4 ON base formats tokenizer jinja compute memory models chat grammar)
set_source_files_properties(engine_errands.cpp memory_plan.cpp PROPERTIES COMPILE_OPTIONS -O0)

if(KHIPU_TESTS)
  # Its 100,000 requests take longer than optimising it does.
  set_source_files_properties(scheduler_test.cpp PROPERTIES COMPILE_OPTIONS -O1)
  add_executable(scheduler_bench ${PROJECT_SOURCE_DIR}/tests/programs/scheduler_bench.cpp)
  target_link_libraries(scheduler_bench PRIVATE khipu_engine)
  set_target_properties(scheduler_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
