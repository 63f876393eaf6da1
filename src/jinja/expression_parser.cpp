#include "jinja/expression_parser.h"

#include <algorithm>
#include <charconv>

#include "jinja/budget.h"

namespace khipu::jinja {
namespace {

using Type = Lexeme::Type;
constexpr int kMaxHeight = 400;

struct Infix {
  std::string_view sign;
  Operator operation;
  int precedence;
};

constexpr int kComparing = 0;
constexpr int kTightest = 4;
constexpr Infix kInfixes[] = {
    {"==", Operator::kEqual, kComparing},
    {"!=", Operator::kNotEqual, kComparing},
    {"<", Operator::kLess, kComparing},
    {"<=", Operator::kLessOrEqual, kComparing},
    {">", Operator::kGreater, kComparing},
    {">=", Operator::kGreaterOrEqual, kComparing},
    {"in", Operator::kIn, kComparing},
    {"not", Operator::kNotIn, kComparing},
    {"+", Operator::kAdd, 1},
    {"-", Operator::kSubtract, 1},
    {"~", Operator::kConcatenate, 2},
    {"*", Operator::kMultiply, 3},
    {"/", Operator::kDivide, 3},
    {"//", Operator::kFloorDivide, 3},
    {"%", Operator::kModulo, 3},
    {"**", Operator::kPower, kTightest},
};

const Infix* find_infix(const Lexeme& lexeme, int precedence) {
  if (lexeme.type != Type::kSign && lexeme.type != Type::kName) return nullptr;
  for (const Infix& infix : kInfixes) {
    if (infix.precedence == precedence && infix.sign == lexeme.text) return &infix;
  }
  return nullptr;
}

bool is_method(std::string_view name) {
  const auto receivers = {Kind::kString, Kind::kList, Kind::kDict, Kind::kLoop};
  return std::any_of(receivers.begin(), receivers.end(), [&](Kind kind) { return find_method(kind, name) != nullptr; });
}

}  // namespace

const Lexeme& ExpressionParser::peek(size_t ahead) const {
  return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& ExpressionParser::take() { return lexemes_[std::min(position_++, lexemes_.size() - 1)]; }

bool ExpressionParser::at(std::string_view word, size_t ahead) const {
  return (peek(ahead).type == Type::kSign || peek(ahead).type == Type::kName) && peek(ahead).text == word;
}

bool ExpressionParser::skip(std::string_view word) {
  if (!at(word)) return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!skip(word)) unexpected(fmt::format("'{}'", word));
}

Value ExpressionParser::expect_name() {
  if (peek().type != Type::kName) unexpected("a name");
  return Value::string(take().text);
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  const std::string found = peek().type == Type::kEnd ? "the end" : fmt::format("'{:.40}'", peek().text);
  fail_at(peek().line, fmt::format("expected {}, found {}", wanted, found));
}

Node ExpressionParser::make(Syntax syntax, Value value) const {
  return {.syntax = syntax,
          .line = lexemes_[std::clamp<size_t>(position_, 1, lexemes_.size()) - 1].line,
          .value = std::move(value)};
}

Node ExpressionParser::wrap(Syntax syntax, Node child, Value value) const {
  Node node = make(syntax, std::move(value));
  adopt(node, std::move(child));
  return node;
}

void ExpressionParser::adopt(Node& parent, Node child) {
  if (child.height >= kMaxHeight) fail_at(child.line, fmt::format("the template nests more than {} deep", kMaxHeight));
  parent.height = std::max(parent.height, child.height + 1);
  parent.children.push_back(std::move(child));
}

Node ExpressionParser::parse_tuple(bool with_conditional) {
  const auto parse_item = [&] { return with_conditional ? parse_expression() : parse_logical(Syntax::kOr); };
  Node first = parse_item();
  if (!at(",")) return first;
  Node tuple = wrap(Syntax::kTuple, std::move(first));
  while (skip(",") && peek().type != Type::kClose && !at(")")) adopt(tuple, parse_item());
  return tuple;
}

Node ExpressionParser::parse_expression() {
  const Recursion recursion;
  Node node = parse_logical(Syntax::kOr);
  while (skip("if")) {
    node = wrap(Syntax::kConditional, std::move(node));
    adopt(node, parse_logical(Syntax::kOr));
    adopt(node, skip("else") ? parse_expression() : make(Syntax::kConstant));
  }
  return node;
}

Node ExpressionParser::parse_logical(Syntax syntax) {
  const auto parse_operand = [&] { return syntax == Syntax::kOr ? parse_logical(Syntax::kAnd) : parse_not(); };
  Node node = parse_operand();
  while (skip(syntax == Syntax::kOr ? "or" : "and")) {
    node = wrap(syntax, std::move(node));
    adopt(node, parse_operand());
  }
  return node;
}

Node ExpressionParser::parse_not() {
  const Recursion recursion;
  return skip("not") ? wrap(Syntax::kNot, parse_not()) : parse_comparison();
}

Node ExpressionParser::parse_comparison() {
  Node first = parse_binary(kComparing + 1);
  if (find_infix(peek(), kComparing) == nullptr) return first;
  Node chain = wrap(Syntax::kComparison, std::move(first));
  while (const Infix* infix = find_infix(peek(), kComparing)) {
    take();
    if (infix->operation == Operator::kNotIn) expect("in");
    Node link = wrap(Syntax::kBinary, parse_binary(kComparing + 1));
    link.operation = infix->operation;
    adopt(chain, std::move(link));
  }
  return chain;
}

Node ExpressionParser::parse_binary(int precedence) {
  if (precedence > kTightest) return parse_unary(/*with_filters=*/true);
  const Recursion recursion;
  Node node = parse_binary(precedence + 1);
  while (const Infix* infix = find_infix(peek(), precedence)) {
    take();
    node = wrap(Syntax::kBinary, std::move(node));
    node.operation = infix->operation;
    adopt(node, parse_binary(precedence + 1));
  }
  return node;
}

Node ExpressionParser::parse_unary(bool with_filters) {
  const Recursion recursion;
  Node node;
  if (at("-") || at("+")) {
    const Builtin negate = [](const Value& operand, const Arguments&) {
      return operand.is(Kind::kFloat) ? Value::real(-operand.as_real())
                                      : apply(Operator::kSubtract, Value::integer(0), operand);
    };
    const bool minus = take().text == "-";
    node = parse_unary(/*with_filters=*/false);
    if (minus) {
      node = wrap(Syntax::kBuiltin, std::move(node));
      node.builtin = negate;
    }
  } else {
    node = parse_postfix(parse_primary());
  }
  while (with_filters && (at("|") || at("is"))) {
    node = take().text == "|" ? parse_filter(std::move(node)) : parse_test(std::move(node));
  }
  return node;
}

Node ExpressionParser::parse_builtin(Node subject, Builtin (*find)(std::string_view), std::string_view what) {
  const Value name = expect_name();
  Node node = wrap(Syntax::kBuiltin, std::move(subject));
  node.builtin = find(name.bytes());
  if (node.builtin == nullptr) {
    const std::string problem = fmt::format("the {} '{:.80}' is not supported", what, name.bytes());
    if (enclosing_conditions_ == 0) fail_at(node.line, problem);
    warnings_.push_back(fmt::format("line {}: {}", node.line, problem));
    node.value = Value::string(problem);
  }
  return node;
}

Node ExpressionParser::parse_filter(Node subject) {
  Node node = parse_builtin(std::move(subject), find_filter, "filter");
  if (skip("(")) parse_arguments(node);
  return node;
}

Node ExpressionParser::parse_test(Node subject) {
  const bool negated = skip("not");
  Node node = parse_builtin(std::move(subject), find_test, "test");
  const bool starts_value = peek().type == Type::kSign ? at("[") || at("{") : peek().type != Type::kClose;
  if (skip("(")) {
    parse_arguments(node);
  } else if (starts_value && !at("else") && !at("or") && !at("and") && !at("if")) {
    adopt(node, parse_postfix(parse_primary()));
  }
  return negated ? wrap(Syntax::kNot, std::move(node)) : std::move(node);
}

void ExpressionParser::parse_arguments(Node& call) {
  while (!skip(")")) {
    if (at("*") || at("**")) {
      const Syntax syntax = take().text == "*" ? Syntax::kSpreadList : Syntax::kSpreadDict;
      adopt(call, wrap(syntax, parse_expression()));
    } else if (at("=", 1)) {
      Value name = expect_name();
      take();
      adopt(call, wrap(Syntax::kKeyword, parse_expression(), std::move(name)));
    } else {
      adopt(call, parse_expression());
    }
    if (!at(")")) expect(",");
  }
}

Node ExpressionParser::parse_postfix(Node node) {
  while (at("[") || at("(") || at(".")) {
    if (skip("[")) {
      node = parse_subscript(std::move(node));
    } else if (skip("(")) {
      if (node.syntax == Syntax::kAttribute && !is_method(node.value.bytes())) {
        warnings_.push_back(
            fmt::format("line {}: the method '{:.80}' is not supported", node.line, node.value.bytes()));
      }
      node = wrap(Syntax::kCall, std::move(node));
      parse_arguments(node);
    } else if (take(); peek().type == Type::kInteger) {
      node = wrap(Syntax::kItem, std::move(node));
      adopt(node, parse_number());
    } else {
      node = wrap(Syntax::kAttribute, std::move(node), expect_name());
    }
  }
  return node;
}

Node ExpressionParser::parse_subscript(Node object) {
  const auto parse_bound = [&] {
    return at(":") || at("]") ? make(Syntax::kConstant, Value::none()) : parse_expression();
  };
  Node node = wrap(Syntax::kItem, std::move(object));
  adopt(node, at(":") ? parse_bound() : parse_expression());
  if (skip(":")) {
    node.syntax = Syntax::kSlice;
    adopt(node, parse_bound());
    skip(":");
    adopt(node, parse_bound());
  }
  expect("]");
  return node;
}

Node ExpressionParser::parse_number() {
  const Lexeme& number = take();
  const char* end = number.text.data() + number.text.size();
  int64_t whole = 0;
  double real = 0;
  const std::errc error = number.type == Type::kInteger ? std::from_chars(number.text.data(), end, whole).ec
                                                        : std::from_chars(number.text.data(), end, real).ec;
  if (error != std::errc()) fail_at(number.line, "a number does not fit in 64 bits");
  return make(Syntax::kConstant, number.type == Type::kInteger ? Value::integer(whole) : Value::real(real));
}

Node ExpressionParser::parse_collection(Syntax syntax, std::string_view closer) {
  Node node = make(syntax);
  while (!skip(closer)) {
    adopt(node, parse_expression());
    if (syntax == Syntax::kDict) {
      expect(":");
      adopt(node, parse_expression());
    }
    if (!at(closer)) expect(",");
  }
  return node;
}

Node ExpressionParser::parse_primary() {
  if (skip("true") || skip("True")) return make(Syntax::kConstant, Value::boolean(true));
  if (skip("false") || skip("False")) return make(Syntax::kConstant, Value::boolean(false));
  if (skip("none") || skip("None")) return make(Syntax::kConstant, Value::none());
  if (peek().type == Type::kName) return make(Syntax::kVariable, expect_name());
  if (peek().type == Type::kInteger || peek().type == Type::kFloat) return parse_number();
  if (peek().type == Type::kString) {
    Text text;
    while (peek().type == Type::kString) text.append(take().text);
    return make(Syntax::kConstant, Value(std::move(text)));
  }
  if (skip("[")) return parse_collection(Syntax::kList, "]");
  if (skip("{")) return parse_collection(Syntax::kDict, "}");
  if (!skip("(")) unexpected("an expression");
  Node node = at(")") ? make(Syntax::kTuple) : parse_tuple();
  expect(")");
  return node;
}

}  // namespace khipu::jinja
