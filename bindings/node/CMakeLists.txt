# The target `khipu-node` makes the package in the build's folder `node`. It sees nothing of khipu but the C API.
set(KHIPU_NODE_MODULES /usr/share/nodejs CACHE PATH "The folder that has node-addon-api and @types/node")
find_path(NODE_HEADERS node_api.h PATH_SUFFIXES node)
find_program(TSC tsc)
if(NOT NODE_HEADERS OR NOT TSC OR NOT EXISTS ${KHIPU_NODE_MODULES}/node-addon-api/napi.h)
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/node)
file(GLOB addon_sources CONFIGURE_DEPENDS addon/*.cpp)
add_library(khipu-node MODULE EXCLUDE_FROM_ALL ${addon_sources})
target_include_directories(khipu-node PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(khipu-node SYSTEM PRIVATE ${NODE_HEADERS} ${KHIPU_NODE_MODULES}/node-addon-api)
# In a worker that is being ended, nothing can be thrown.
target_compile_definitions(khipu-node PRIVATE NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
target_compile_options(khipu-node PRIVATE -O1)
target_link_libraries(khipu-node PRIVATE khipu_library)
# An engine's threads may outlast the worker thread that loaded it.
target_link_options(khipu-node PRIVATE LINKER:-z,nodelete)
set_target_properties(khipu-node PROPERTIES
  PREFIX "" OUTPUT_NAME khipu SUFFIX .node LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib")

file(GLOB typescript CONFIGURE_DEPENDS src/*.ts)
add_custom_command(OUTPUT ${package}/index.js DEPENDS ${typescript} tsconfig.json VERBATIM
  COMMAND ${TSC} --project ${CMAKE_CURRENT_SOURCE_DIR} --typeRoots ${KHIPU_NODE_MODULES}/@types --outDir ${package})
target_sources(khipu-node PRIVATE ${package}/index.js)

string(REGEX REPLACE "aarch64" "arm64" node_cpu ${CMAKE_SYSTEM_PROCESSOR})
string(REGEX REPLACE "x86_64" "x64" node_cpu ${node_cpu})
configure_file(package.json.in ${package}/package.json @ONLY)

install(DIRECTORY ${package}/ DESTINATION . COMPONENT node EXCLUDE_FROM_ALL PATTERN "*.node" EXCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION . COMPONENT node EXCLUDE_FROM_ALL)
install(FILES ${PROJECT_SOURCE_DIR}/docs/node.md RENAME README.md DESTINATION . COMPONENT node EXCLUDE_FROM_ALL)
install(TARGETS khipu-node LIBRARY DESTINATION . COMPONENT node EXCLUDE_FROM_ALL)
install(TARGETS khipu_library LIBRARY DESTINATION lib COMPONENT node EXCLUDE_FROM_ALL NAMELINK_SKIP)
if(TARGET khipu-cuda AND KHIPU_INSTALL_CUDA)
  install(TARGETS khipu-cuda LIBRARY DESTINATION lib COMPONENT node EXCLUDE_FROM_ALL OPTIONAL)
endif()
