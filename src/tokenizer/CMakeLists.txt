pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.40)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

khipu_floor(tokenizer LEVEL 2 ON base formats)
target_link_libraries(khipu_tokenizer PRIVATE PkgConfig::PCRE2 PkgConfig::UTF8PROC)
