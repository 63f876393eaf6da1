#include "grammar/pattern.h"

#include <cctype>

#include "grammar/cursor.h"

namespace khipu::grammar {
namespace {

class Parser {
 public:
  Parser(std::string_view pattern, Builder& builder, StringSyntax& syntax)
      : cursor_(pattern), builder_(builder), syntax_(syntax) {}

  Id parse() {
    std::vector<Id> options;
    do {
      std::vector<Id> parts;
      if (!cursor_.skip("^")) parts.push_back(builder_.repeat(syntax_.character(all_but({})), 0));
      parts.push_back(sequence(0));
      if (!cursor_.skip("$")) parts.push_back(builder_.repeat(syntax_.any_character(), 0));
      options.push_back(builder_.sequence(std::move(parts)));
    } while (cursor_.skip("|"));
    if (!cursor_.rest().empty()) cursor_.fail_here("expected the end of the pattern");
    return builder_.choice(std::move(options));
  }

 private:
  Id sequence(int depth) {
    std::vector<Id> parts;
    while (!cursor_.rest().empty() && !cursor_.at_any("|)$")) {
      const Id part = cursor_.skip("(") ? group(depth + 1) : syntax_.character(characters());
      const std::optional<Id> repeated = cursor_.take_repeat(builder_, part);
      if (repeated) cursor_.skip("?");  // a lazy repetition matches the same strings
      parts.push_back(repeated.value_or(part));
    }
    return builder_.sequence(std::move(parts));
  }

  Id group(int depth) {
    if (depth > Cursor::kMaxDepth) cursor_.fail_here("groups nest too deep");
    if (cursor_.skip("?") && !cursor_.skip(":")) cursor_.fail_here("this kind of group is not supported");
    std::vector<Id> options = {sequence(depth)};
    while (cursor_.skip("|")) options.push_back(sequence(depth));
    cursor_.expect(")");
    return builder_.choice(std::move(options));
  }

  Characters characters() {
    if (cursor_.at_any("^*+?")) cursor_.fail_here("this sign is not supported here");
    if (cursor_.skip(".")) return all_but({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}});
    if (!cursor_.skip("[")) return member();
    const bool is_negated = cursor_.skip("^");
    Characters listed;
    while (!cursor_.skip("]")) {
      Characters next = member();
      if (is_single(next) && !cursor_.rest().starts_with("-]") && cursor_.skip("-")) {
        const Characters last = member();
        if (!is_single(last) || last[0].first < next[0].first) cursor_.fail_here("the range is out of order");
        next[0].last = last[0].first;
      }
      listed.insert(listed.end(), next.begin(), next.end());
    }
    return is_negated ? all_but(listed) : listed;
  }

  static bool is_single(const Characters& set) { return set.size() == 1 && set[0].first == set[0].last; }

  // One character, or a class such as \d.
  Characters member() {
    static const std::pair<char, Characters> kClasses[] = {{'d', {{'0', '9'}}},
                                                           {'w', {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}},
                                                           {'s',
                                                            {{'\t', '\r'},
                                                             {' ', ' '},
                                                             {0xa0, 0xa0},
                                                             {0x1680, 0x1680},
                                                             {0x2000, 0x200a},
                                                             {0x2028, 0x2029},
                                                             {0x202f, 0x202f},
                                                             {0x205f, 0x205f},
                                                             {0x3000, 0x3000},
                                                             {0xfeff, 0xfeff}}}};
    for (const auto& [letter, set] : kClasses) {
      if (cursor_.skip(std::string{'\\', letter})) return set;
      if (cursor_.skip(std::string{'\\', static_cast<char>(std::toupper(letter))})) return all_but(set);
    }
    const char32_t code = cursor_.take_character("more");
    return {{code, code}};
  }

  Cursor cursor_;
  Builder& builder_;
  StringSyntax& syntax_;
};

}  // namespace

Id strings_matching(std::string_view pattern, Builder& builder, StringSyntax& syntax) {
  return Parser(pattern, builder, syntax).parse();
}

}  // namespace khipu::grammar
