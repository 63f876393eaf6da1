pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

khipu_floor(jinja LEVEL 2 ON base)
target_link_libraries(khipu_jinja PRIVATE PkgConfig::UTF8PROC)
