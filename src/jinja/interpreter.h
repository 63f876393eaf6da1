// Walks a parsed template once.
#pragma once

#include <memory>
#include <vector>

#include "jinja/syntax.h"

namespace khipu::jinja {

class Interpreter {
 public:
  explicit Interpreter(const Dict& variables);
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter();

  Text run(const Node& root) { return capture(root, globals_); }
  // Of the node that was last at work.
  int line() const { return line_; }

 private:
  struct Scope;
  using ScopePointer = std::shared_ptr<Scope>;
  struct Scope {
    ScopePointer outer;
    Dict variables;
  };
  // A macro, or the next level of a recursive loop.
  struct Closure {
    const Node* node = nullptr;
    ScopePointer scope;
    int64_t loop_depth = 0;
  };
  enum class Flow { kNext, kBreak, kContinue };

  static ScopePointer inside(const ScopePointer& outer);

  // statements.cpp
  Flow execute(const Node& node, const ScopePointer& scope, Text& out);
  Flow run_loop(const Closure& loop, const Value& sequence, Text& out);
  void assign(const Node& target, const Value& value, const ScopePointer& scope);
  Text capture(const Node& block, const ScopePointer& scope);
  Value enclose(Closure closure);

  // expressions.cpp
  Value evaluate(const Node& node, const ScopePointer& scope);
  Value evaluate_operands(const Node& node, const ScopePointer& scope);
  Value evaluate_collection(const Node& node, const ScopePointer& scope);
  Value evaluate_comparison(const Node& node, const ScopePointer& scope);
  Value evaluate_call(const Node& node, const ScopePointer& scope, const Value& caller = {});
  Arguments evaluate_arguments(const Node& call, const ScopePointer& scope);
  Value call(const Value& callee, const Arguments& arguments);
  Value call_macro(const Closure& macro, const Arguments& arguments);

  ScopePointer globals_;
  // Values refer to closures by index, so that a scope and the macros in it form no cycle.
  std::vector<Closure> closures_;
  // Namespaces and lists that were appended to. They can form cycles, so they are emptied at the end.
  List changeable_;
  int line_ = 1;
};

}  // namespace khipu::jinja
