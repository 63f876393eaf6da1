pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
find_package(SQLite3 3.35 REQUIRED)

khipu_floor(memory LEVEL 2 ON base)
target_link_libraries(khipu_memory PRIVATE PkgConfig::xxhash SQLite::SQLite3)
