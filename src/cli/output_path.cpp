#include "cli/output_path.h"

#include <fstream>

#include "base/error.h"

namespace khipu {

void check_result_path(const std::filesystem::path& output, const std::filesystem::path& text) {
  std::error_code ignored;
  if (!is_regular_file(output, ignored)) return;
  std::string magic(4, '\0');
  std::ifstream(output, std::ios::binary).read(magic.data(), std::ssize(magic));
  if (magic == "GGUF" || output.extension() == ".safetensors") {
    fail("{} is a model, which the results would replace. Give their file another name", output.string());
  }
  if (equivalent(output, text, ignored))
    fail("the output {} would replace the input. Give it another name", output.string());
}

}  // namespace khipu
