# A project of its own, which builds against an installed khipu.
cmake_minimum_required(VERSION 3.16)
project(khipu_examples LANGUAGES C)

find_package(khipu 0.1 REQUIRED)

foreach(example chat branches)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE khipu::khipu)
endforeach()
