// Reads a text that may not be whole yet, and respells its values as JSON. They may be written as JSON, as Python's
// literals, or with bare keys and quotes of the model's own.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace khipu {

inline constexpr std::string_view kBlanks = " \t\r\n";

std::string_view without_outer_blanks(std::string_view text);
// Where the marker starts, or where it may be starting at the text's end. The text's size if neither.
size_t find_start(std::string_view text, std::string_view marker);
// As the inside of a JSON string.
void append_json_text(std::string_view text, std::string& json);

// When a step needs more text than there is, the scanner is starved, and that step and all later ones fail. Nothing is
// written before it is certain, so the JSON from a text is the start of the JSON from any longer one.
class Scanner {
 public:
  // `quote` may stand around strings, which then have no escapes.
  explicit Scanner(std::string_view text, std::string_view quote = {}) : rest_(text), quote_(quote) {}

  std::string_view rest() const { return rest_; }
  bool is_starved() const { return is_starved_; }

  // Whether the marker comes next, after blanks. Only `take` moves on, and only if it does.
  bool sees(std::string_view marker);
  bool take(std::string_view marker);
  bool take_at_once(std::string_view marker);
  // After blanks, a run of letters, digits and the signs that names have, or that are in `more`.
  std::string_view take_name(std::string_view more = {});
  // The marker is taken too.
  std::optional<std::string_view> take_until(std::string_view marker);
  // The contents of a literal string.
  std::optional<std::string> take_string();

  // Each appends to `json`, and says whether the value is whole.
  bool copy_literal(std::string& json, int depth = 0);
  // Raw text up to the marker, as a string. A `padding` just before the marker is left out.
  bool copy_text(std::string_view marker, std::string& json, std::string_view padding = {});
  // After their opening bracket: (key=value, ...).
  bool copy_keywords(std::string& json);

 private:
  bool starts(std::string_view text, std::string_view marker);
  bool copy_escape(std::string& json);
  bool copy_string(char mark, std::string& json);
  bool copy_word(std::string& json);
  bool copy_key(std::string& json);
  template <class Entry>
  bool copy_entries(std::string_view close, std::string_view brackets, std::string& json, const Entry& copy_entry);

  std::string_view rest_, quote_;
  bool is_starved_ = false;
};

}  // namespace khipu
