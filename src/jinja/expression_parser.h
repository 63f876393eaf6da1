// Expressions, by recursive descent with Jinja's precedence, and the cursor that statements share with them.
#pragma once

#include <initializer_list>

#include "jinja/lexer.h"
#include "jinja/syntax.h"

namespace khipu::jinja {

class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view source) : lexemes_(lex(source)) {}

 protected:
  const Lexeme& peek(size_t ahead = 0) const;
  const Lexeme& take();
  // `word` is a sign or a keyword.
  bool at(std::string_view word, size_t ahead = 0) const;
  bool skip(std::string_view word);
  void expect(std::string_view word);
  Value expect_name();
  [[noreturn]] void unexpected(std::string_view wanted) const;

  Node make(Syntax syntax, Value value = {}) const;
  Node wrap(Syntax syntax, Node child, Value value = {}) const;
  // Throws if the tree grows too tall to walk by recursion.
  static void adopt(Node& parent, Node child);

  Node parse_expression();
  // Items with commas between them and no brackets. In a `for`, an `if` does not belong to them.
  Node parse_tuple(bool with_conditional = true);
  Node parse_postfix(Node node);
  Node parse_primary();
  // From the name on.
  Node parse_filter(Node subject);

  // Jinja refuses an unknown filter or test at once, unless a condition may keep it from being reached.
  int enclosing_conditions_ = 0;
  std::vector<std::string> warnings_;

 private:
  Node parse_logical(Syntax syntax);
  Node parse_not();
  Node parse_comparison();
  Node parse_binary(int precedence);
  Node parse_unary(bool with_filters);
  Node parse_test(Node subject);
  Node parse_builtin(Node subject, Builtin (*find)(std::string_view), std::string_view what);
  Node parse_subscript(Node object);
  Node parse_number();
  Node parse_collection(Syntax syntax, std::string_view closer);
  void parse_arguments(Node& call);

  std::vector<Lexeme> lexemes_;
  size_t position_ = 0;
};

}  // namespace khipu::jinja
