#include "tokenizer/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <new>

#include "base/error.h"
#include "formats/printable.h"
#include "tokenizer/unicode.h"

namespace khipu {
namespace {

// PCRE2's \s also matches U+180E, and its \w leaves out marks.
constexpr std::string_view kSpaces = R"(\x{9}-\x{d}\x{85}\p{Z})";
constexpr std::string_view kWordCharacters = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
// Outside a class Oniguruma reads Latin-1 from a table of its own, in which superscripts and fractions are words.
constexpr std::string_view kLatin1Numbers = R"(\x{b2}\x{b3}\x{b9}\x{bc}-\x{be})";

std::string error_text(int code) {
  std::array<PCRE2_UCHAR, 200> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

pcre2_code* compile(std::string_view pattern, int& error) {
  PCRE2_SIZE offset = 0;
  return pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                       PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset, nullptr);
}

class Translator {
 public:
  explicit Translator(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  std::string run() {
    if (!is_valid_utf8(pattern_)) refuse("bytes that are not UTF-8");
    while (!rest_.empty()) {
      if (take("\\")) {
        escape();
      } else if (take("[")) {
        // A class within a class is a union, so its brackets can go.
        if (depth_ > 0 && (rest_.starts_with("^") || rest_.starts_with(":"))) refuse("a nested [^...] or [:...:]");
        if (depth_++ == 0) output_ += '[';
      } else if (depth_ > 0 && take("]")) {
        if (--depth_ == 0) output_ += ']';
      } else if (depth_ > 0 && take("&&")) {
        refuse("an intersection of classes (&&)");
      } else if (depth_ == 0 && (take("}+") || take("{,") || take("(*") || take("(?m") || take("(?x"))) {
        refuse("a repeat or an option that is particular to one regex engine");
      } else {
        const Character next = first_character(rest_);
        rest_.remove_prefix(next.size);
        next.code >= ' ' && next.code < 0x7f ? output_.push_back(next.code) : literal(next.code);
      }
    }
    return std::move(output_);
  }

 private:
  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string_view take_up_to_brace() {
    const size_t end = rest_.find('}');
    if (end == std::string_view::npos) refuse("an unclosed brace");
    const std::string_view inside = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return inside;
  }

  void literal(char32_t code) { output_ += fmt::format("\\x{{{:x}}}", static_cast<uint32_t>(code)); }

  void hexadecimal(std::string_view digits) {
    uint32_t code = 0;
    const auto result = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16);
    if (result.ec != std::errc() || result.ptr != digits.data() + digits.size()) refuse("a bad character code");
    literal(code);
  }

  void set(std::string_view members, bool negated) {
    if (depth_ > 0 && negated) refuse("\\W inside a class");
    output_ += depth_ > 0 ? std::string(members) : fmt::format("[{}{}]", negated ? "^" : "", members);
  }

  // To PCRE2 a bare script name also takes in the characters that the script shares, such as Chinese punctuation.
  void property(char letter, std::string_view name) {
    const std::string as_script = fmt::format("\\{}{{sc:{}}}", letter, name);
    int error = 0;
    pcre2_code* code = name.size() > 2 ? compile(as_script, error) : nullptr;
    output_ += code != nullptr ? as_script : fmt::format("\\{}{{{}}}", letter, name);
    pcre2_code_free(code);
  }

  void escape() {
    if (rest_.empty()) refuse("a backslash at its end");
    const Character next = first_character(rest_);
    const char letter = rest_[0];
    rest_.remove_prefix(next.size);
    const auto among = [&](std::string_view letters) { return letters.find(letter) != std::string_view::npos; };
    if (next.code < ' ' || next.code >= 0x7f) {
      literal(next.code);
    } else if (among("tnvfr")) {
      literal('\t' + std::string_view("tnvfr").find(letter));
    } else if (letter == 'x' && take("{")) {
      hexadecimal(take_up_to_brace());
    } else if (among("xu")) {
      const std::string_view digits = rest_.substr(0, letter == 'u' ? 4 : 2);
      rest_.remove_prefix(digits.size());
      hexadecimal(digits);
    } else if (among("pP") && take("{")) {
      property(letter, take_up_to_brace());
    } else if (letter == 'S' && depth_ > 0) {
      output_ += "\\P{White_Space}";
    } else if (among("sS")) {
      set(kSpaces, letter == 'S');
    } else if (among("wW")) {
      set(fmt::format("{}{}", kWordCharacters, depth_ > 0 ? "" : kLatin1Numbers), letter == 'W');
    } else if (letter == 'b' && depth_ == 0) {
      output_ += translate_pattern(R"((?:(?<=\w)(?!\w)|(?<!\w)(?=\w)))");
    } else if (among("dDAzZGK") || std::isalnum(letter) == 0) {
      output_ += {'\\', letter};
    } else {
      refuse(fmt::format("the escape \\{}", letter));
    }
  }

  [[noreturn]] void refuse(std::string_view what) const {
    fail("the pattern '{}' is not supported: it has {}", printable(pattern_), what);
  }

  std::string_view pattern_;
  std::string_view rest_;
  std::string output_;
  int depth_ = 0;  // of character classes
};

}  // namespace

std::string translate_pattern(std::string_view pattern) { return Translator(pattern).run(); }

std::string literal_pattern(std::string_view text) {
  std::string pattern;
  for (const char byte : text) {
    if (std::string_view(R"(\^$.|?*+()[]{})").find(byte) != std::string_view::npos) pattern += '\\';
    pattern += byte;
  }
  return pattern;
}

Regex::Scratch::Scratch()
    : match_data_(pcre2_match_data_create(1, nullptr)), context_(pcre2_match_context_create(nullptr)) {
  if (match_data_ == nullptr || context_ == nullptr) throw std::bad_alloc();
  pcre2_set_heap_limit(static_cast<pcre2_match_context*>(context_), 256 * 1024);  // in KiB
}

Regex::Scratch::~Scratch() {
  pcre2_match_data_free(static_cast<pcre2_match_data*>(match_data_));
  pcre2_match_context_free(static_cast<pcre2_match_context*>(context_));
}

Regex::Regex(std::string_view pattern) : pattern_(pattern) {
  int error = 0;
  pcre2_code* code = compile(translate_pattern(pattern), error);
  if (code == nullptr) fail("cannot compile the pattern '{}': {}", printable(pattern), error_text(error));
  code_.reset(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // where it fails, matching is interpreted
}

std::optional<TextRange> Regex::find(std::string_view text, size_t from, Scratch& scratch) const {
  auto* match_data = static_cast<pcre2_match_data*>(scratch.match_data_);
  auto* context = static_cast<pcre2_match_context*>(scratch.context_);
  // Patterns may come from the file, so one that backtracks without end has to be stopped.
  pcre2_set_match_limit(context, std::min<size_t>(UINT32_MAX, 10'000 + 64 * (text.size() - from)));
  const auto match = [&](uint32_t options) {
    return pcre2_match(static_cast<const pcre2_code*>(code_.get()), reinterpret_cast<PCRE2_SPTR>(text.data()),
                       text.size(), from, PCRE2_NO_UTF_CHECK | options, match_data, context);
  };
  int status = match(0);
  if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = match(PCRE2_NO_JIT);  // the interpreter backtracks on the heap
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0)
    fail("the tokenizer's pattern '{}' cannot split this text: {}", printable(pattern_), error_text(status));
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match_data);
  return TextRange{bounds[0], bounds[1]};
}

}  // namespace khipu
