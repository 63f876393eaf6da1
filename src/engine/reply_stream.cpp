#include "engine/reply_stream.h"

#include <algorithm>
#include <utility>

namespace khipu {
namespace {

constexpr std::string_view kReplacement = "\xef\xbf\xbd";

// 0 if no character starts with this byte.
size_t character_bytes(unsigned char lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
}

// The second byte's range also rules out overlong forms, surrogates and values past U+10FFFF.
bool continues(std::string_view start, unsigned char byte) {
  const auto lead = static_cast<unsigned char>(start.size() == 1 ? start[0] : 0);
  return byte >= (lead == 0xe0   ? 0xa0
                  : lead == 0xf0 ? 0x90
                                 : 0x80) &&
         byte <= (lead == 0xed   ? 0x9f
                  : lead == 0xf4 ? 0x8f
                                 : 0xbf);
}

}  // namespace

ReplyStream::ReplyStream(std::vector<std::string> stop_strings) : stop_strings_(std::move(stop_strings)) {
  std::erase(stop_strings_, "");
  // Of two that end together, the longer starts earlier.
  std::stable_sort(stop_strings_.begin(), stop_strings_.end(),
                   [](const std::string& one, const std::string& other) { return one.size() > other.size(); });
}

void ReplyStream::add_character(std::string_view character) {
  if (stopped_by_) return;
  held_ += character;
  for (const std::string& stop : stop_strings_) {
    if (!held_.ends_with(stop)) continue;
    held_.resize(held_.size() - stop.size());
    stopped_by_ = stop;
    return;
  }
}

std::string ReplyStream::push(std::string_view bytes) {
  for (const char byte : bytes) {
    if (!partial_character_.empty() && !continues(partial_character_, byte)) {
      partial_character_.clear();
      add_character(kReplacement);
    }
    partial_character_ += byte;
    const size_t needed = character_bytes(partial_character_[0]);
    if (partial_character_.size() < needed) continue;
    add_character(needed == 0 ? kReplacement : partial_character_);
    partial_character_.clear();
  }
  const auto may_start_stop = [&](std::string_view tail) {
    return !stopped_by_ && character_bytes(tail[0]) != 0 &&
           std::any_of(stop_strings_.begin(), stop_strings_.end(),
                       [&](const std::string& stop) { return stop.starts_with(tail); });
  };
  size_t safe = 0;
  while (safe < held_.size() && !may_start_stop(std::string_view(held_).substr(safe))) ++safe;
  std::string shown = held_.substr(0, safe);
  held_.erase(0, safe);
  return shown;
}

std::string ReplyStream::finish() {
  if (!std::exchange(partial_character_, {}).empty()) add_character(kReplacement);
  return std::exchange(held_, {});
}

}  // namespace khipu
