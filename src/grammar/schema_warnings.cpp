#include "base/log.h"
#include "formats/printable.h"
#include "grammar/schema.h"

namespace khipu::grammar {
namespace {

constexpr size_t kMaxLoggedWarnings = 20;
constexpr size_t kLongestWarning = 400;

}  // namespace

void log_schema_warnings(std::span<const std::string> warnings, std::string_view name) {
  for (const std::string& warning : warnings.first(std::min(warnings.size(), kMaxLoggedWarnings))) {
    log_warning("{}: {}", name, printable(warning, kLongestWarning));
  }
  if (warnings.size() <= kMaxLoggedWarnings) return;
  log_warning("{}: {} more keywords are not enforced", name, warnings.size() - kMaxLoggedWarnings);
}

Grammar warn_of_gaps(CompiledSchema schema, std::string_view name) {
  log_schema_warnings(schema.warnings, name);
  return std::move(schema.grammar);
}

}  // namespace khipu::grammar
