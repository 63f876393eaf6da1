#include "cli/sweep.h"

namespace khipu {
namespace {

constexpr size_t kMaxValues = 4096;

// FIRST-LAST, FIRST-LAST+STEP or FIRST-LAST*FACTOR.
void expand_range(std::string_view range, size_t dash, std::vector<std::string>& values) {
  const size_t sign = std::min(range.find_first_of("+*", dash), range.size());
  const int first = parse_as<int>(range.substr(0, dash));
  const int last = parse_as<int>(range.substr(dash + 1, sign - dash - 1));
  const int step = sign < range.size() ? parse_as<int>(range.substr(sign + 1)) : 1;
  const auto next = [&](int64_t value) { return range.substr(sign).starts_with('*') ? value * step : value + step; };
  if (last < first || first < 0 || next(first) <= first) fail("the range {} does not rise from 0 or above", range);
  for (int64_t value = first; value <= last; value = next(value)) {
    if (values.size() >= kMaxValues) fail("the range {} goes over the limit of {} values", range, kMaxValues);
    values.push_back(std::to_string(value));
  }
}

}  // namespace

std::vector<std::string> expand_ranges(std::string_view text) {
  std::vector<std::string> values;
  for (const std::string& item : split_list(text)) {
    if (const size_t dash = item.find('-', 1); dash != std::string::npos) {
      expand_range(item, dash, values);
    } else {
      values.push_back(item);
    }
  }
  return values;
}

void Sweep::add(std::string_view name, bool ranges) {
  Axis& axis = axes_.emplace_back();
  axis.set = flags_.replace_setter(name, [&axis, ranges](const std::string& text) {
    const std::vector<std::string> values = ranges ? expand_ranges(text) : split_list(text);
    if (values.empty()) fail("expected at least one value");
    for (const std::string& value : values) {
      axis.set(value);  // so that a bad value is refused before any work
      axis.values.push_back(value);
    }
  });
}

void Sweep::run_from(size_t axis, const std::function<void()>& visit) const {
  if (axis == axes_.size()) return visit();
  if (axes_[axis].values.empty()) return run_from(axis + 1, visit);
  for (const std::string& value : axes_[axis].values) {
    axes_[axis].set(value);
    run_from(axis + 1, visit);
  }
}

}  // namespace khipu
