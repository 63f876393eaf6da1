khipu_floor(api LEVEL 5 ON base formats tokenizer jinja compute memory models chat grammar engine
  EXCLUDE "/version\\.cpp$")
target_include_directories(khipu_api PUBLIC ${PROJECT_SOURCE_DIR}/include)

# The API only grows, so the SONAME never changes.
add_library(khipu_library SHARED version.cpp)
set_target_properties(khipu_library PROPERTIES
  OUTPUT_NAME khipu EXPORT_NAME khipu SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  BUILD_RPATH "$ORIGIN" INSTALL_RPATH "$ORIGIN"  # where dlopen looks for the CUDA library
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_definitions(khipu_library PRIVATE KHIPU_VERSION="${PROJECT_VERSION}")
target_link_libraries(khipu_library PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,khipu_api>")
target_link_options(khipu_library PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
if(NOT KHIPU_SANITIZE)
  target_link_options(khipu_library PRIVATE "LINKER:--no-undefined")
endif()

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/khipu)
write_basic_package_version_file(khipuConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
# Relative, so that `cmake --install --prefix` and a moved folder both work.
file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(khipu.pc.in khipu.pc @ONLY)

install(TARGETS khipu_library EXPORT khipu LIBRARY COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${PROJECT_SOURCE_DIR}/include/khipu.h TYPE INCLUDE COMPONENT library)
install(EXPORT khipu NAMESPACE khipu:: FILE khipuConfig.cmake DESTINATION ${package_folder} COMPONENT library)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/khipuConfigVersion.cmake DESTINATION ${package_folder} COMPONENT library)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/khipu.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
