find_package(Boost 1.74 REQUIRED)

khipu_floor(server LEVEL 5 ON base formats tokenizer jinja compute memory models chat grammar engine)
target_link_libraries(khipu_server PRIVATE Boost::headers)
# This floor runs once for each token or request, and optimising it would double the time that it takes to compile.
target_compile_options(khipu_server PRIVATE -O1)
set_source_files_properties(service.cpp slot_routes.cpp status_routes.cpp anthropic_routes.cpp
  responses_routes.cpp translation.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(service.cpp PROPERTIES COMPILE_DEFINITIONS KHIPU_VERSION="${PROJECT_VERSION}")
