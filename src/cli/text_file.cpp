#include "cli/text_file.h"

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "formats/printable.h"
#include "tokenizer/unicode.h"

namespace khipu {
namespace {

// A stray byte may be no more than a character that `head -c` cut in two, but of UTF-16 a model can read nothing.
void check_encoding(std::string_view text, const std::string& name) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) fail("{} is UTF-16: save it as UTF-8", name);
  for (size_t line = 1; !text.empty(); ++line) {
    const size_t length = std::min(text.find('\n'), text.size() - 1) + 1;
    if (!is_valid_utf8(text.substr(0, length))) {
      return log_warning("{}: line {} is not UTF-8, so some characters are misread", printable(name, SIZE_MAX), line);
    }
    text.remove_prefix(length);
  }
}

}  // namespace

std::string clean_text(std::string_view saved) {
  std::string text;
  for (size_t at = saved.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < saved.size(); ++at) {
    if (saved.substr(at, 2) != "\r\n") text += saved[at];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::string read_text(const std::filesystem::path& path) {
  const std::string saved = read_file(path);
  check_encoding(saved, path.string());
  return clean_text(saved);
}

}  // namespace khipu
