find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

khipu_floor(base LEVEL 0)
target_link_libraries(khipu_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
