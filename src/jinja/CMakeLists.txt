pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

khipu_floor(jinja LEVEL 2 ON base)
target_link_libraries(khipu_jinja PRIVATE PkgConfig::utf8proc)
