find_package(CLI11 REQUIRED)

khipu_floor(cli LEVEL 6 ON base formats hub tokenizer jinja compute memory models chat grammar engine server
  EXCLUDE "/main\\.cpp$")
target_link_libraries(khipu_cli PRIVATE CLI11::CLI11)
# Optimising these takes far longer than they ever run.
file(GLOB run_once CONFIGURE_DEPENDS *flags.cpp run*.cpp serve*.cpp bench_report.cpp cache.cpp inspect.cpp model*.cpp
  selftest.cpp stored_models.cpp)
set_source_files_properties(${run_once} PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(bench_report.cpp PROPERTIES COMPILE_DEFINITIONS KHIPU_VERSION="${PROJECT_VERSION}")
if(KHIPU_LINE_EDITING)
  pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
  target_link_libraries(khipu_cli PRIVATE PkgConfig::libedit)
  set_source_files_properties(line_editor.cpp PROPERTIES COMPILE_DEFINITIONS KHIPU_LINE_EDITING)
endif()

add_executable(khipu main.cpp)
target_link_libraries(khipu PRIVATE khipu_cli)
target_compile_definitions(khipu PRIVATE KHIPU_VERSION="${PROJECT_VERSION}")
# Where dlopen looks for the CUDA library.
set_target_properties(khipu PROPERTIES BUILD_RPATH "$ORIGIN" INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
install(TARGETS khipu COMPONENT program)

# Of a template's copies the linker keeps the first. These floors go first, or the JSON library and std::string would come
# from unoptimised files, and reading a large request would take twice as long.
target_link_options(khipu PRIVATE
  "LINKER:--whole-archive,$<TARGET_FILE:khipu_base>,$<TARGET_FILE:khipu_jinja>,$<TARGET_FILE:khipu_grammar>,--no-whole-archive")
