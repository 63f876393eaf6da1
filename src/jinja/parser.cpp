// Statements.
#include <algorithm>

#include "jinja/budget.h"
#include "jinja/expression_parser.h"

namespace khipu::jinja {
namespace {

using Type = Lexeme::Type;
using Words = std::initializer_list<std::string_view>;

class Parser : ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  Program run() {
    Node root = parse_block({});
    return {std::move(root), std::move(warnings_)};
  }

 private:
  void close_tag() {
    if (peek().type != Type::kClose) unexpected("the end of the tag");
    take();
  }

  // Stops at the name of a tag that is one of `enders`, or with none at the end of the template.
  Node parse_block(Words enders) {
    const Recursion recursion;
    Node block = make(Syntax::kBlock);
    while (peek().type != Type::kEnd) {
      const Lexeme& lexeme = take();
      if (lexeme.type == Type::kText) {
        adopt(block, wrap(Syntax::kOutput, make(Syntax::kConstant, Value::string(lexeme.text))));
        continue;
      }
      if (lexeme.type == Type::kOpenStatement &&
          std::any_of(enders.begin(), enders.end(), [&](std::string_view ender) { return at(ender); })) {
        return block;
      }
      adopt(block, lexeme.type == Type::kOpenOutput ? wrap(Syntax::kOutput, parse_tuple()) : parse_statement());
      close_tag();
    }
    if (enders.size() > 0) fail_at(block.line, fmt::format("this block has no '{}'", *enders.begin()));
    return block;
  }

  Node parse_body(Words enders) {
    skip(":");
    close_tag();
    return parse_block(enders);
  }

  // A body that `break` and `continue` cannot leave, with its closing name.
  Node parse_sealed_body(std::string_view ender) {
    const bool in_loop = std::exchange(in_loop_, false);
    Node body = parse_body({ender});
    in_loop_ = in_loop;
    take();
    return body;
  }

  Node parse_statement() {
    if (skip("if")) return parse_if();
    if (skip("for")) return parse_for();
    if (skip("set")) return parse_set();
    if (skip("macro")) return parse_macro();
    if (skip("call")) return parse_call_block();
    if (skip("with")) return parse_with();
    if (skip("filter")) return wrap(Syntax::kOutput, parse_capture(/*filtered=*/true, "endfilter"));
    // transformers marks the assistant's text with this for training.
    if (skip("generation")) return wrap(Syntax::kWith, parse_sealed_body("endgeneration"));
    if (in_loop_ && skip("break")) return make(Syntax::kBreak);
    if (in_loop_ && skip("continue")) return make(Syntax::kContinue);
    const int line = peek().line;
    const std::string name = expect_name().bytes();
    const bool misplaced = name.starts_with("end") || name.starts_with("el") || name == "break" || name == "continue";
    fail_at(line, fmt::format("the tag '{:.80}' is {}", name, misplaced ? "out of place" : "not supported"));
  }

  Node parse_if() {
    Node node = make(Syntax::kIf);
    ++enclosing_conditions_;
    do {
      adopt(node, parse_tuple(/*with_conditional=*/false));
      adopt(node, parse_body({"endif", "elif", "else"}));
    } while (skip("elif"));
    if (skip("else")) {
      adopt(node, make(Syntax::kConstant, Value::boolean(true)));
      adopt(node, parse_body({"endif"}));
    }
    --enclosing_conditions_;
    take();
    return node;
  }

  // A name, a namespace's attribute, or several targets with commas.
  Node parse_target() {
    const Recursion recursion;
    Node targets = make(Syntax::kTuple);
    do {
      if (!targets.children.empty() && (at("in") || at("=") || at(")"))) return targets;
      Node target;
      if (skip("(")) {
        target = parse_target();
        expect(")");
      } else {
        target = make(Syntax::kVariable, expect_name());
        if (skip(".")) target = wrap(Syntax::kAttribute, std::move(target), expect_name());
      }
      adopt(targets, std::move(target));
    } while (skip(","));
    return targets.children.size() == 1 ? std::move(targets.children[0]) : std::move(targets);
  }

  Node parse_for() {
    Node node = wrap(Syntax::kFor, parse_target());
    expect("in");
    adopt(node, parse_tuple(/*with_conditional=*/false));
    adopt(node, skip("if") ? parse_expression() : make(Syntax::kConstant, Value::boolean(true)));
    node.value = Value::boolean(skip("recursive"));
    const bool in_loop = std::exchange(in_loop_, true);
    adopt(node, parse_body({"endfor", "else"}));
    in_loop_ = in_loop;
    adopt(node, skip("else") ? parse_body({"endfor"}) : make(Syntax::kBlock));
    take();
    return node;
  }

  // The filters come before the body that they apply to, so the innermost gets its subject last.
  Node parse_capture(bool filtered, std::string_view ender) {
    Node node = make(Syntax::kCapture);
    for (; filtered; filtered = skip("|")) node = parse_filter(std::move(node));
    fill_capture(node, parse_sealed_body(ender));
    return node;
  }

  static void fill_capture(Node& node, Node body) {
    if (node.syntax == Syntax::kCapture) return adopt(node, std::move(body));
    fill_capture(node.children[0], std::move(body));
    node.height = std::max(node.height, node.children[0].height + 1);
  }

  Node parse_set() {
    Node node = wrap(Syntax::kSet, parse_target());
    adopt(node, skip("=") ? parse_tuple() : parse_capture(skip("|"), "endset"));
    return node;
  }

  Node parse_with() {
    Node node = wrap(Syntax::kWith, make(Syntax::kBlock));
    while (peek().type != Type::kClose) {
      if (node.children.size() > 1) expect(",");
      adopt(node, parse_target());
      expect("=");
      adopt(node, parse_expression());
    }
    adopt(node, parse_body({"endwith"}));
    take();
    return with_body_first(std::move(node));
  }

  // For a node whose first child stood in for the body, which has now been adopted last.
  static Node with_body_first(Node node) {
    std::swap(node.children.front(), node.children.back());
    node.children.pop_back();
    return node;
  }

  void parse_parameters(Node& macro) {
    while (!skip(")")) {
      const Value name = expect_name();
      adopt(macro, wrap(Syntax::kKeyword,
                        skip("=") ? parse_expression() : make(Syntax::kConstant, Value::undefined(name)), name));
      if (!at(")")) expect(",");
    }
  }

  Node parse_macro() {
    Node macro = wrap(Syntax::kMacro, make(Syntax::kBlock), expect_name());
    expect("(");
    parse_parameters(macro);
    adopt(macro, parse_sealed_body("endmacro"));
    return with_body_first(std::move(macro));
  }

  Node parse_call_block() {
    Node caller = wrap(Syntax::kMacro, make(Syntax::kBlock), Value::string("caller"));
    if (skip("(")) parse_parameters(caller);
    Node node = wrap(Syntax::kCallBlock, parse_expression());
    if (node.children[0].syntax != Syntax::kCall) fail_at(node.line, "'call' must be followed by a call");
    adopt(caller, parse_sealed_body("endcall"));
    adopt(node, with_body_first(std::move(caller)));
    return node;
  }

  bool in_loop_ = false;
};

}  // namespace

Program parse(std::string_view source) { return Parser(source).run(); }

}  // namespace khipu::jinja
