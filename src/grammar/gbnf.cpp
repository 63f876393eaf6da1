#include "grammar/gbnf.h"

#include "base/bytes.h"
#include "base/error.h"
#include "grammar/characters.h"
#include "grammar/cursor.h"
#include "tokenizer/unicode.h"

namespace khipu::grammar {
namespace {

constexpr size_t kMaxTextBytes = 16 * kMiB;
constexpr std::string_view kNameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

void skip_space(Cursor& cursor) {
  for (cursor.take_any(" \t\r\n"); cursor.skip("#"); cursor.take_any(" \t\r\n")) {
    cursor.take(cursor.rest().find_first_of("\r\n"));
  }
}

class Parser {
 public:
  Parser(std::string_view text, const TokenFinder& find_token) : cursor_(text), find_token_(find_token) {}

  Grammar parse() && {
    for (skip_space(cursor_); !cursor_.rest().empty();) {
      if (!cursor_.at_any(kNameBytes)) cursor_.fail_here("expected the name of a rule");
      Rule& rule = take_rule();
      skip_space(cursor_);
      cursor_.expect("::=");
      builder_.define(rule.id, alternatives(0));
      rule.is_defined = true;
    }
    for (const auto& [name, rule] : rules_) {
      if (!rule.is_defined) rule.first_use.fail_here(fmt::format("the rule {:.80} is not defined", name));
    }
    if (!rules_.contains("root")) fail("there is no rule named root, where a reply starts");
    return std::move(builder_).finish(rules_.at("root").id);
  }

 private:
  struct Rule {
    Id id;
    Cursor first_use;
    bool is_defined = false;
  };

  Rule& take_rule() {
    const Cursor start = cursor_;
    const std::string_view name = cursor_.take_any(kNameBytes);
    if (!rules_.contains(name)) rules_.emplace(name, Rule{builder_.declare(fmt::format("the rule {}", name)), start});
    return rules_.at(name);
  }

  // A rule goes on until the next one starts, so it may be broken into lines anywhere.
  bool at_end_of_sequence() const {
    Cursor ahead = cursor_;
    if (ahead.take_any(kNameBytes).empty()) return ahead.rest().empty() || ahead.at_any("|)");
    skip_space(ahead);
    return ahead.skip("::=");
  }

  Id alternatives(int depth) {
    if (depth > Cursor::kMaxDepth) cursor_.fail_here(fmt::format("groups nest over {} deep", Cursor::kMaxDepth));
    std::vector<Id> options;
    do {
      std::vector<Id> parts;
      for (skip_space(cursor_); !at_end_of_sequence(); skip_space(cursor_)) {
        const std::optional<Id> repeated = parts.empty() ? std::nullopt : cursor_.take_repeat(builder_, parts.back());
        if (repeated) parts.pop_back();
        parts.push_back(repeated ? *repeated : item(depth));
      }
      options.push_back(builder_.sequence(std::move(parts)));
    } while (cursor_.skip("|"));
    return builder_.choice(std::move(options));
  }

  Id item(int depth) {
    if (cursor_.at_any(kNameBytes)) return take_rule().id;
    if (cursor_.at_any("!<")) return token();
    if (cursor_.skip("\"")) return literal();
    if (cursor_.skip("[")) return character_class();
    if (cursor_.skip(".")) return one_of(builder_, all_but({}));
    if (!cursor_.skip("(")) cursor_.fail_here("expected a rule, a string, a [class] or a (group)");
    const Id group = alternatives(depth + 1);
    cursor_.expect(")");
    return group;
  }

  Id literal() {
    std::string text;
    while (!cursor_.skip("\"")) append_character(cursor_.take_character("the string's closing \""), text);
    if (!is_valid_utf8(text)) cursor_.fail_here("the string holds half a character");
    return builder_.literal(text);
  }

  Id character_class() {
    const bool is_negated = cursor_.skip("^");
    Characters listed;
    while (!cursor_.skip("]")) {
      const char32_t first = cursor_.take_character("]");
      const bool is_range = !cursor_.rest().starts_with("-]") && cursor_.skip("-");
      const char32_t last = is_range ? cursor_.take_character("]") : first;
      if (first <= last) listed.push_back({first, last});  // llama.cpp takes a reversed range, as an empty one
    }
    return one_of(builder_, is_negated ? all_but(listed) : listed);
  }

  // <[123]> or <think>; after a !, any other token.
  Id token() {
    const auto kind = cursor_.skip("!") ? Expression::Kind::kOtherToken : Expression::Kind::kToken;
    if (cursor_.skip("<[")) {
      const std::optional<int> number = cursor_.take_count();
      if (!number) cursor_.fail_here("expected a token's number");
      cursor_.expect("]>");
      return builder_.add({kind, {}, *number});
    }
    const std::string_view spelling = cursor_.rest().substr(0, cursor_.rest().find('>') + 1);
    if (!spelling.starts_with('<')) cursor_.fail_here("expected a token between < and >");
    const std::optional<Token> found = find_token_ ? find_token_(spelling) : std::nullopt;
    if (!found) cursor_.fail_here(fmt::format("the model has no token {:.80}", spelling));
    cursor_.take(spelling.size());
    return builder_.add({kind, {}, *found});
  }

  Cursor cursor_;
  const TokenFinder& find_token_;
  Builder builder_;
  std::map<std::string_view, Rule> rules_;
};

}  // namespace

Grammar parse_gbnf(std::string_view text, const TokenFinder& find_token) {
  if (text.size() > kMaxTextBytes) fail("it is over the limit of {}", format_bytes(kMaxTextBytes));
  return Parser(text, find_token).parse();
}

}  // namespace khipu::grammar
