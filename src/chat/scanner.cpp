#include "chat/scanner.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/json.h"
#include "jinja/json.h"

namespace khipu {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr int kMaxDepth = 100;

std::optional<jinja::Value> as_json(std::string_view text) try {
  return from_json(text, jinja::Origin::kCaller, "");
} catch (const Error&) {
  return std::nullopt;
}

std::string_view after_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

}  // namespace

std::string_view without_outer_blanks(std::string_view text) {
  return after_blanks(text.substr(0, text.find_last_not_of(kBlanks) + 1));
}

size_t find_start(std::string_view text, std::string_view marker) {
  size_t start = text.find(marker);
  if (start != kNowhere) return start;
  start = text.size() - std::min(text.size(), marker.size());
  while (!marker.starts_with(text.substr(start))) ++start;
  return start;
}

void append_json_text(std::string_view text, std::string& json) {
  for (const char letter : text) {
    // A growing argument is scanned again and again, so plain bytes must not cost a call.
    if (letter != '"' && letter != '\\' && static_cast<unsigned char>(letter) >= ' ') {
      json += letter;
    } else {
      json += json_escape(letter);
    }
  }
}

bool Scanner::starts(std::string_view text, std::string_view marker) {
  is_starved_ |= text.size() < marker.size() && marker.starts_with(text);
  return !is_starved_ && text.starts_with(marker);
}

bool Scanner::sees(std::string_view marker) { return starts(after_blanks(rest_), marker); }

bool Scanner::take(std::string_view marker) {
  if (!sees(marker)) return false;
  if (!marker.empty()) rest_ = after_blanks(rest_).substr(marker.size());
  return true;
}

bool Scanner::take_at_once(std::string_view marker) {
  if (!starts(rest_, marker)) return false;
  rest_.remove_prefix(marker.size());
  return true;
}

std::string_view Scanner::take_name(std::string_view more) {
  const std::string_view text = after_blanks(rest_);
  const auto is_part = [more](unsigned char letter) {
    return letter >= 0x80 || std::isalnum(letter) != 0 || std::string_view("_-.+$@/").find(letter) != kNowhere ||
           more.find(letter) != kNowhere;
  };
  const std::string_view name(text.begin(), std::ranges::find_if_not(text, is_part));
  is_starved_ |= name.size() == text.size();
  if (is_starved_) return {};
  rest_ = text.substr(name.size());
  return name;
}

std::optional<std::string_view> Scanner::take_until(std::string_view marker) {
  const size_t end = rest_.find(marker);
  is_starved_ |= end == kNowhere;
  if (is_starved_) return std::nullopt;
  const std::string_view before = rest_.substr(0, end);
  rest_.remove_prefix(end + marker.size());
  return before;
}

std::optional<std::string> Scanner::take_string() {
  std::string json;
  const std::optional<jinja::Value> value =
      (sees("\"") || sees("'")) && copy_literal(json) ? as_json(json) : std::nullopt;
  return value ? std::optional(value->bytes()) : std::nullopt;
}

bool Scanner::copy_text(std::string_view marker, std::string& json, std::string_view padding) {
  if (is_starved_) return false;
  std::string_view text = rest_.substr(0, find_start(rest_, marker));
  if (text.ends_with(padding)) text.remove_suffix(padding.size());
  json += '"';
  append_json_text(text, json);
  if (!take_until(marker)) return false;
  json += '"';
  return true;
}

// After the backslash. As in Python, one that starts no escape stands for itself.
bool Scanner::copy_escape(std::string& json) {
  const size_t digits = rest_.starts_with('u') ? 4 : rest_.starts_with('x') ? 2 : 0;
  const std::string_view escape = rest_.substr(0, digits + 1);
  const bool has_digits = escape.find_first_not_of("0123456789abcdefABCDEF", 1) == kNowhere;
  is_starved_ = has_digits && escape.size() <= digits;
  if (is_starved_) return false;
  if (!has_digits || std::string_view("\"\\/bfnrtux'").find(escape[0]) == kNowhere) {
    json += "\\\\";
    return true;
  }
  json.append(escape[0] == 'x'    ? "\\u00"
              : escape[0] == '\'' ? ""
                                  : "\\")
      .append(escape.substr(escape[0] == 'x' ? 1 : 0));
  rest_.remove_prefix(escape.size());
  return true;
}

bool Scanner::copy_string(char mark, std::string& json) {
  json += '"';
  do {
    const std::string_view plain(rest_.begin(), std::ranges::find_first_of(rest_, std::array{mark, '\\'}));
    append_json_text(plain, json);
    rest_.remove_prefix(plain.size());
  } while (take_at_once("\\") && copy_escape(json));
  if (!take_at_once({&mark, 1})) return false;
  json += '"';
  return true;
}

bool Scanner::copy_word(std::string& json) {
  std::string_view word = take_name();
  word = word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
  // The JSON library would pass over a byte order mark.
  if (word.empty() || (word[0] & 0x80) != 0 || !as_json(word)) return false;
  json += word;
  return true;
}

bool Scanner::copy_key(std::string& json) {
  if (sees("\"") || sees("'") || (!quote_.empty() && sees(quote_))) return copy_literal(json) && take(":");
  const std::optional<std::string_view> bare = quote_.empty() ? std::nullopt : take_until(":");
  if (bare) json += quote_json(without_outer_blanks(*bare));
  return bare.has_value();
}

template <class Entry>
bool Scanner::copy_entries(std::string_view close, std::string_view brackets, std::string& json,
                           const Entry& copy_entry) {
  json += brackets[0];
  for (const char* separator = ""; !take(close); separator = ", ") {
    if (is_starved_) return false;
    json += separator;
    if (!copy_entry() || !(take(",") || sees(close))) return false;
  }
  json += brackets[1];
  return true;
}

bool Scanner::copy_keywords(std::string& json) {
  return copy_entries(")", "{}", json, [&] {
    const std::optional<std::string_view> key = take_until("=");
    return key && copy_literal(json += quote_json(without_outer_blanks(*key)) + ": ");
  });
}

bool Scanner::copy_literal(std::string& json, int depth) {
  if (depth > kMaxDepth) return false;
  const auto item = [&] { return copy_literal(json, depth + 1); };
  const auto member = [&] { return copy_key(json) && copy_literal(json += ": ", depth + 1); };
  if (take("{")) return copy_entries("}", "{}", json, member);
  if (take("[")) return copy_entries("]", "[]", json, item);
  if (take("(")) return copy_entries(")", "[]", json, item);
  if (take("\"")) return copy_string('"', json);
  if (take("'")) return copy_string('\'', json);
  return !quote_.empty() && take(quote_) ? copy_text(quote_, json) : copy_word(json);
}

}  // namespace khipu
