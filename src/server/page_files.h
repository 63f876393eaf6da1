// The files of src/server/page and its two libraries. cmake/embed.cmake makes the definition.
#pragma once

#include <span>
#include <string_view>

namespace khipu::server {

struct PageFile {
  std::string_view name;
  std::string_view bytes;
};

std::span<const PageFile> page_files();

}  // namespace khipu::server
