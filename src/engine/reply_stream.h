// Turns the bytes of tokens into text that can be shown at once.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace khipu {

// Every piece is valid UTF-8, with U+FFFD for bad bytes, and holds no part of a stop string that matches. The pieces
// join up to the same text wherever the bytes were cut.
class ReplyStream {
 public:
  explicit ReplyStream(std::vector<std::string> stop_strings);

  // What can be shown now. Half a character, and what may become a stop string, are held back.
  std::string push(std::string_view bytes);
  // What was held back, when the reply ends for another reason.
  std::string finish();

  // The stop string that ended the text.
  const std::optional<std::string>& stopped_by() const { return stopped_by_; }

 private:
  void add_character(std::string_view character);

  std::vector<std::string> stop_strings_;
  std::string partial_character_;
  std::string held_;
  std::optional<std::string> stopped_by_;
};

}  // namespace khipu
