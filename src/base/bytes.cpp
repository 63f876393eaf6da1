#include "base/bytes.h"

#include <fmt/core.h>

#include <array>

namespace khipu {

std::string format_bytes(uint64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const int unit = (std::bit_width(bytes) - 1) / 10;
  return fmt::format("{:.1f} {}", static_cast<double>(bytes) / static_cast<double>(uint64_t{1} << (10 * unit)),
                     kUnits[unit - 1]);
}

}  // namespace khipu
