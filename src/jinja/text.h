// A string that remembers which of its bytes came from the caller rather than from the template.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace khipu::jinja {

// The caller may number the parts of its text: see caller_part().
enum class Origin : int { kTemplate = -2, kCaller = -1 };

inline Origin caller_part(size_t number) { return static_cast<Origin>(number); }

class Text {
 public:
  struct Range {
    size_t begin = 0;
    size_t end = 0;
    bool operator==(const Range&) const = default;
  };
  struct CallerRange : Range {
    Origin origin = Origin::kCaller;
  };

  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = Origin::kTemplate) { append(bytes, origin); }

  const std::string& bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  // In order. Two of one origin never touch.
  const std::vector<CallerRange>& caller_ranges() const { return caller_ranges_; }
  Origin origin_at(size_t offset) const;

  void append(std::string_view bytes, Origin origin = Origin::kTemplate);
  void append(const Text& other) { append(other, 0, other.size()); }
  void append(const Text& other, size_t begin, size_t end);
  void append_repeated(std::string_view bytes, size_t count);
  Text part(size_t begin, size_t end) const;

 private:
  std::vector<CallerRange>::const_iterator first_range_after(size_t offset) const;
  void mark(CallerRange range);

  std::string bytes_;
  std::vector<CallerRange> caller_ranges_;
};

}  // namespace khipu::jinja
