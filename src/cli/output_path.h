#pragma once

#include <filesystem>

namespace khipu {

// For a file of results, such as logits. Throws if writing it would replace a model, or the command's `text`.
void check_result_path(const std::filesystem::path& output, const std::filesystem::path& text = {});

}  // namespace khipu
