#include "base/error.h"
#include "jinja/budget.h"
#include "jinja/interpreter.h"
#include "jinja/printing.h"

namespace khipu::jinja {

Interpreter::Interpreter(const Dict& variables) : globals_(inside(nullptr)) {
  for (size_t index = 0; index < global_functions().size(); ++index) {
    globals_->variables.emplace_back(Value::string(global_functions()[index].name), Value::callable(Kind::kFunction, index));
  }
  globals_ = inside(globals_);
  globals_->variables = variables;
}

Interpreter::~Interpreter() {
  for (const Value& value : changeable_) {
    if (value.is(Kind::kNamespace)) {
      value.shared_entries().clear();
    } else {
      value.shared_items().clear();
    }
  }
}

Interpreter::ScopePointer Interpreter::inside(const ScopePointer& outer) {
  spend(3);
  return std::make_shared<Scope>(Scope{outer, {}});
}

Value Interpreter::enclose(Closure closure) {
  closures_.push_back(std::move(closure));
  return Value::callable(Kind::kMacro, closures_.size() - 1);
}

Text Interpreter::capture(const Node& block, const ScopePointer& scope) {
  Text out;
  execute(block, scope, out);
  return out;
}

void Interpreter::assign(const Node& target, const Value& value, const ScopePointer& scope) {
  if (target.syntax == Syntax::kVariable) return set_entry(scope->variables, target.value, value);
  if (target.syntax == Syntax::kAttribute) {
    return set_entry(evaluate(target.children[0], scope).shared_entries(), target.value, value);
  }
  const List parts = elements(value);
  if (parts.size() != target.children.size()) {
    fail("cannot unpack {} values into {} names", parts.size(), target.children.size());
  }
  for (size_t index = 0; index < parts.size(); ++index) assign(target.children[index], parts[index], scope);
}

// Each pass has a scope of its own: what it sets is gone in the next.
Interpreter::Flow Interpreter::run_loop(const Closure& loop, const Value& sequence, Text& out) {
  const Node& target = loop.node->children[0];
  const Node& condition = loop.node->children[2];
  List kept;
  for (Value& element : elements(sequence)) {
    ScopePointer scope = loop.scope;
    if (condition.syntax != Syntax::kConstant) assign(target, element, scope = inside(scope));
    if (evaluate(condition, scope).truthy()) kept.push_back(std::move(element));
  }
  if (kept.empty()) return execute(loop.node->children[4], inside(loop.scope), out);

  const Value items(std::move(kept));
  const Value name = Value::string("loop");
  const Value deeper = loop.node->value.truthy() ? enclose({loop.node, loop.scope, loop.loop_depth + 1}) : Value();
  for (size_t index = 0; index < items.items().size(); ++index) {
    const ScopePointer scope = inside(loop.scope);
    List state{items, Value::integer(static_cast<int64_t>(index)), Value::integer(loop.loop_depth), deeper};
    scope->variables.emplace_back(name, Value(std::move(state), Kind::kLoop));
    assign(target, items.items()[index], scope);
    if (execute(loop.node->children[3], scope, out) == Flow::kBreak) break;
  }
  return Flow::kNext;
}

Interpreter::Flow Interpreter::execute(const Node& node, const ScopePointer& scope, Text& out) {
  const Recursion recursion;
  const std::vector<Node>& children = node.children;
  spend(1);
  switch (node.syntax) {
    case Syntax::kBlock:
      for (const Node& statement : children) {
        if (const Flow flow = execute(statement, scope, out); flow != Flow::kNext) return flow;
      }
      break;
    case Syntax::kOutput:
      print(evaluate(children[0], scope), out);
      break;
    case Syntax::kIf:
      for (size_t index = 0; index < children.size(); index += 2) {
        if (evaluate(children[index], scope).truthy()) return execute(children[index + 1], scope, out);
      }
      break;
    case Syntax::kFor:
      return run_loop({&node, scope}, evaluate(children[1], scope), out);
    case Syntax::kSet:
      assign(children[0], evaluate(children[1], scope), scope);
      break;
    case Syntax::kWith: {
      const ScopePointer inner = inside(scope);
      for (size_t index = 1; index < children.size(); index += 2) {
        assign(children[index], evaluate(children[index + 1], scope), inner);
      }
      return execute(children[0], inner, out);
    }
    case Syntax::kMacro:
      set_entry(scope->variables, node.value, enclose({&node, scope}));
      break;
    case Syntax::kCallBlock:
      print(evaluate_call(children[0], scope, enclose({&children[1], scope})), out);
      break;
    default:
      return node.syntax == Syntax::kBreak ? Flow::kBreak : Flow::kContinue;
  }
  return Flow::kNext;
}

}  // namespace khipu::jinja
