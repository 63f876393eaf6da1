find_package(Boost 1.74 REQUIRED)

khipu_floor(server LEVEL 5 ON base formats tokenizer jinja compute memory models chat grammar engine)
target_link_libraries(khipu_server PRIVATE Boost::headers)
# This floor runs once for each token or request, and optimising it would double the time that it takes to compile.
target_compile_options(khipu_server PRIVATE -O1)
set_source_files_properties(service.cpp shelf.cpp shelf_routes.cpp slot_routes.cpp status_routes.cpp anthropic_routes.cpp
  page_routes.cpp responses_routes.cpp translation.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(service.cpp PROPERTIES COMPILE_DEFINITIONS KHIPU_VERSION="${PROJECT_VERSION}")

find_file(KHIPU_MARKDOWN_IT markdown-it.js PATHS /usr/share/javascript/markdown-it REQUIRED)
find_file(KHIPU_HIGHLIGHT_JS highlight.min.js PATHS /usr/share/javascript/highlight.js REQUIRED)
file(GLOB page_files CONFIGURE_DEPENDS page/*.html page/*.css page/*.js page/*.svg)
list(APPEND page_files ${KHIPU_MARKDOWN_IT} ${KHIPU_HIGHLIGHT_JS})
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
add_custom_command(OUTPUT page_files.cpp DEPENDS ${page_files} ${embed} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=page_files.cpp "-DFILES=${page_files}" -P ${embed})
target_sources(khipu_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
