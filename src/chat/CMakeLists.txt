khipu_floor(chat LEVEL 3 ON base formats jinja tokenizer)

if(KHIPU_TESTS)
  add_executable(render_template ${PROJECT_SOURCE_DIR}/tests/programs/render_template.cpp)
  target_link_libraries(render_template PRIVATE khipu_chat)
  set_target_properties(render_template PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
