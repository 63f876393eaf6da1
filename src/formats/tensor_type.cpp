#include "formats/tensor_type.h"

#include <algorithm>
#include <cctype>

namespace khipu {

std::optional<TensorType> parse_tensor_type(std::string_view name) {
  const auto same_letter = [](unsigned char given, char known) { return std::toupper(given) == known; };
  for (const TypeTraits& known : kTensorTypes) {
    if (std::ranges::equal(name, known.name, same_letter)) return known.type;
  }
  return std::nullopt;
}

}  // namespace khipu
