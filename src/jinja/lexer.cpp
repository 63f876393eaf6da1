#include "jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "jinja/strings.h"

namespace khipu::jinja {
namespace {

using Type = Lexeme::Type;
constexpr size_t kNowhere = std::string_view::npos;

bool is_ascii_digit(char byte) { return byte >= '0' && byte <= '9'; }

// Every line ends in \n, but the last.
std::string normalise_lines(std::string_view source) {
  std::string result;
  for (size_t index = 0; index < source.size(); ++index) {
    if (source.substr(index, 2) != "\r\n") result += source[index] == '\r' ? '\n' : source[index];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Lexeme> run() {
    while (position_ < source_.size()) {
      const size_t tag = find_tag();
      read_text(tag);
      if (tag == source_.size()) break;
      const char opener = peek(1);
      if (opener == '%' && skip_lone_tag("raw", /*trims=*/false)) {
        read_raw();
        continue;
      }
      advance(peek(2) == '-' || peek(2) == '+' ? 3 : 2);
      if (opener == '#') {
        skip_comment();
      } else {
        read_tag(opener == '%');
      }
    }
    add(Type::kEnd, "");
    return std::move(lexemes_);
  }

 private:
  char peek(size_t ahead = 0) const { return position_ + ahead < source_.size() ? source_[position_ + ahead] : '\0'; }
  std::string_view rest() const { return source_.substr(position_); }
  void add(Type type, std::string_view text) { lexemes_.push_back({type, line_, std::string(text)}); }

  std::string_view advance(size_t bytes) {
    const std::string_view passed = rest().substr(0, bytes);
    line_ += static_cast<int>(std::count(passed.begin(), passed.end(), '\n'));
    position_ += passed.size();
    return passed;
  }

  bool skip(std::string_view word) {
    if (!rest().starts_with(word)) return false;
    advance(word.size());
    return true;
  }

  void skip_spaces() { advance(strip_range(rest(), Side::kLeft).begin); }

  size_t find_tag() const {
    for (size_t brace = source_.find('{', position_); brace < source_.size() - 1;
         brace = source_.find('{', brace + 1)) {
      if (std::string_view("{%#").find(source_[brace + 1]) != kNowhere) return brace;
    }
    return source_.size();
  }

  // Up to the tag at `end`, whose sign decides what white space goes.
  void read_text(size_t end) {
    const bool starts_line = position_ == 0 || source_[position_ - 1] == '\n';
    std::string_view text = advance(end - position_);
    if (peek(2) == '-') {
      text = text.substr(0, strip_range(text, Side::kRight).end);
    } else if (end < source_.size() && peek(1) != '{' && peek(2) != '+') {
      const size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || starts_line) && strip_range(text, Side::kRight).end <= last_line) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty()) add(Type::kText, text);
  }

  // `trims`: without a sign, the tag takes the newline after it.
  bool skip_close(std::string_view closer, bool trims) {
    const char sign = peek() == '-' || (peek() == '+' && trims) ? peek() : '\0';
    if (rest().substr(sign != '\0' ? 1 : 0, 2) != closer) return false;
    advance(sign != '\0' ? 3 : 2);
    if (sign == '-') skip_spaces();
    if (sign == '\0' && trims) skip("\n");
    return true;
  }

  // Passes {% name %}, or nothing.
  bool skip_lone_tag(std::string_view name, bool trims) {
    const size_t position = position_;
    const int line = line_;
    advance(peek(2) == '-' || peek(2) == '+' ? 3 : 2);
    skip_spaces();
    if (skip(name)) {
      skip_spaces();
      if (skip_close("%}", trims)) return true;
    }
    position_ = position;
    line_ = line;
    return false;
  }

  void read_raw() {
    const size_t begin = position_;
    const int line = line_;
    for (size_t tag = source_.find("{%", begin); tag != kNowhere; tag = source_.find("{%", tag + 1)) {
      position_ = tag;
      if (!skip_lone_tag("endraw", /*trims=*/true)) continue;
      position_ = begin;
      line_ = line;
      read_text(tag);
      skip_lone_tag("endraw", /*trims=*/true);
      return;
    }
    fail_at(line, "'raw' has no 'endraw'");
  }

  void skip_comment() {
    const size_t end = rest().find("#}");
    if (end == kNowhere) fail_at(line_, "a comment is not closed");
    advance(end > 0 && (peek(end - 1) == '-' || peek(end - 1) == '+') ? end - 1 : end);
    skip_close("#}", /*trims=*/true);
  }

  void read_tag(bool statement) {
    const int first_line = line_;
    add(statement ? Type::kOpenStatement : Type::kOpenOutput, statement ? "{%" : "{{");
    const std::string_view closer = statement ? "%}" : "}}";
    // The }} that ends two dicts does not end the tag.
    for (int open_braces = 0;;) {
      skip_spaces();
      const int line = line_;
      if (rest().empty()) fail_at(first_line, fmt::format("a tag is not closed by {}", closer));
      if (open_braces <= 0 && skip_close(closer, /*trims=*/statement)) {
        lexemes_.push_back({Type::kClose, line, std::string(closer)});
        return;
      }
      open_braces += peek() == '{' ? 1 : peek() == '}' ? -1 : 0;
      read_word();
    }
  }

  void read_word() {
    if (peek() == '"' || peek() == '\'') return read_string();
    if (is_ascii_digit(peek())) return read_number();
    size_t bytes = 0;
    for (Character next = character_at(rest(), 0); next.code == '_' || is_letter(next.code) || is_digit(next.code);) {
      bytes += next.bytes;
      next = character_at(rest(), bytes);
    }
    if (bytes > 0) return add(Type::kName, advance(bytes));
    for (const std::string_view sign : {"//", "**", "==", "!=", "<=", ">="}) {
      if (skip(sign)) return add(Type::kSign, sign);
    }
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(peek()) == kNowhere) {
      fail_at(line_, fmt::format("unexpected character '{}'", encode_character(character_at(rest(), 0).code)));
    }
    add(Type::kSign, advance(1));
  }

  void read_number() {
    const bool follows_dot = source_[position_ - 1] == '.';  // pair.0.1 has no float in it
    std::string digits;
    const auto read_digits = [&](size_t prefix) {
      digits += advance(prefix);
      while (is_ascii_digit(peek()) || (peek() == '_' && is_ascii_digit(peek(1)))) {
        skip("_");
        digits += advance(1);
      }
    };
    read_digits(0);
    const size_t whole = digits.size();
    if (!follows_dot && peek() == '.' && is_ascii_digit(peek(1))) read_digits(1);
    const size_t exponent = peek(1) == '+' || peek(1) == '-' ? 2 : 1;
    if (!follows_dot && (peek() == 'e' || peek() == 'E') && is_ascii_digit(peek(exponent))) read_digits(exponent);
    add(digits.size() == whole ? Type::kInteger : Type::kFloat, digits);
  }

  void read_string() {
    Lexeme string{Type::kString, line_, ""};
    const std::string_view quote = advance(1);
    while (!skip(quote)) {
      if (rest().empty()) fail_at(string.line, "a string is not closed");
      string.text += skip("\\") ? read_escape() : std::string(advance(1));
    }
    lexemes_.push_back(std::move(string));
  }

  std::string read_escape() {
    constexpr std::string_view kLetters = "abfnrtv\\'\"";
    if (skip("\n")) return "";
    if (const size_t index = kLetters.find(peek()); index != kNowhere) {
      advance(1);
      return {"\a\b\f\n\r\t\v\\'\""[index]};
    }
    const size_t hex_digits = skip("x") ? 2 : skip("u") ? 4 : skip("U") ? 8 : 0;
    const std::string_view digits = rest().substr(0, hex_digits > 0 ? hex_digits : 3);
    uint32_t code = 0;
    const size_t used =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, hex_digits > 0 ? 16 : 8).ptr -
        digits.data();
    if (used < hex_digits || code > 0x10ffff) fail_at(line_, "a string has a malformed escape");
    advance(used);
    return used == 0 ? "\\" : encode_character(code);
  }

  std::string_view source_;
  size_t position_ = 0;
  int line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) { return Lexer(normalise_lines(source)).run(); }

}  // namespace khipu::jinja
