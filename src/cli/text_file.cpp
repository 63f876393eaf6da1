#include "cli/text_file.h"

#include "base/files.h"

namespace khipu {

std::string clean_text(std::string_view saved) {
  std::string text;
  for (size_t at = saved.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < saved.size(); ++at) {
    if (saved.substr(at, 2) != "\r\n") text += saved[at];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::string read_text(const std::filesystem::path& path) { return clean_text(read_file(path)); }

}  // namespace khipu
