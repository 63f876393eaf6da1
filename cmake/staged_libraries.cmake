# For the preset `gpu`, on a machine with no package manager. It stands in for every search for a library, with what
# scripts/bundle-gpu has staged.
set(staged ${CMAKE_BINARY_DIR}/staged)
include_directories(SYSTEM ${staged}/include)
set(KHIPU_MARKDOWN_IT ${staged}/share/markdown-it.js)
set(KHIPU_HIGHLIGHT_JS ${staged}/share/highlight.min.js)

foreach(target Boost::headers CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
  add_library(${target} INTERFACE IMPORTED)
endforeach()
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)

set(targets PkgConfig::PCRE2 PkgConfig::UTF8PROC PkgConfig::xxhash SQLite::SQLite3)
set(archives pcre2-8 utf8proc xxhash sqlite3)
foreach(target archive IN ZIP_LISTS targets archives)
  add_library(${target} STATIC IMPORTED)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${staged}/lib/lib${archive}.a)
endforeach()

function(pkg_check_modules)
endfunction()
foreach(package boost cli11 fmt nlohmann_json pkgconfig sqlite3)
  file(TOUCH ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}-config.cmake)
  file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}-config-version.cmake "set(PACKAGE_VERSION_COMPATIBLE TRUE)")
endforeach()
