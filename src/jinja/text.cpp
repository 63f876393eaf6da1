#include "jinja/text.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"
#include "jinja/budget.h"

namespace khipu::jinja {
namespace {

constexpr size_t kMaxTextBytes = 256 * kMiB;

}  // namespace

std::vector<Text::CallerRange>::const_iterator Text::first_range_after(size_t offset) const {
  return std::partition_point(caller_ranges_.begin(), caller_ranges_.end(),
                              [offset](const Range& range) { return range.end <= offset; });
}

Origin Text::origin_at(size_t offset) const {
  const auto range = first_range_after(offset);
  return range != caller_ranges_.end() && range->begin <= offset ? range->origin : Origin::kTemplate;
}

void Text::mark(CallerRange range) {
  if (range.begin == range.end) return;
  spend(1);
  if (!caller_ranges_.empty() && caller_ranges_.back().end == range.begin &&
      caller_ranges_.back().origin == range.origin) {
    caller_ranges_.back().end = range.end;
  } else {
    caller_ranges_.push_back(range);
  }
}

void Text::append(std::string_view bytes, Origin origin) {
  if (size() + bytes.size() > kMaxTextBytes) fail("a text is longer than {}", format_bytes(kMaxTextBytes));
  spend_bytes(bytes.size());
  if (origin != Origin::kTemplate) mark({{size(), size() + bytes.size()}, origin});
  bytes_.append(bytes);
}

void Text::append(const Text& other, size_t begin, size_t end) {
  const size_t start = size();
  append(std::string_view(other.bytes_).substr(begin, end - begin));
  for (auto range = other.first_range_after(begin); range != other.caller_ranges_.end() && range->begin < end;
       ++range) {
    mark({{start + std::max(range->begin, begin) - begin, start + std::min(range->end, end) - begin}, range->origin});
  }
}

void Text::append_repeated(std::string_view bytes, size_t count) {
  for (size_t copy = 0; copy < count && !bytes.empty(); ++copy) append(bytes);
}

Text Text::part(size_t begin, size_t end) const {
  Text result;
  result.append(*this, begin, end);
  return result;
}

}  // namespace khipu::jinja
