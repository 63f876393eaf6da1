#include "compute/cpu/segments.h"

#include <algorithm>

#include "base/bytes.h"

namespace khipu::cpu {

WholeSegments::WholeSegments(std::byte* const* pages, const QueryRange& seen)
    : pages_(pages), first_(divide_up(seen.first, kSegmentRows)), end_(std::max(seen.end / kSegmentRows, first_)) {}

bool WholeSegments::shares(const WholeSegments& other, int segment) const {
  if (segment < std::max(first_, other.first_) || segment >= std::min(end_, other.end_)) return false;
  const int page = segment * kSegmentPages;
  return std::equal(pages_ + page, pages_ + page + kSegmentPages, other.pages_ + page);
}

bool WholeSegments::operator<(const WholeSegments& other) const {
  if (first_ != other.first_) return first_ < other.first_;
  // Sequences that have parted do not meet again, so a segment's last page stands for it.
  for (int segment = first_; segment < std::min(end_, other.end_); ++segment) {
    const int page = (segment + 1) * kSegmentPages - 1;
    if (pages_[page] != other.pages_[page]) return std::less()(pages_[page], other.pages_[page]);
  }
  return end_ < other.end_;
}

}  // namespace khipu::cpu
