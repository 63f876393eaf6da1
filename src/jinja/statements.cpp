#include <algorithm>

#include "base/error.h"
#include "jinja/budget.h"
#include "jinja/interpreter.h"
#include "jinja/printing.h"

namespace khipu::jinja {
namespace {

// Whether it uses `loop` for more than the passes so far.
bool looks_ahead(const Node& node) {
  constexpr std::string_view kPast[] = {"index", "index0", "first", "previtem", "depth", "depth0", "cycle"};
  spend(1);
  if (node.syntax == Syntax::kVariable) return node.value.bytes() == "loop";
  if (node.syntax == Syntax::kAttribute && std::count(std::begin(kPast), std::end(kPast), node.value.bytes()) > 0) {
    return false;
  }
  return std::any_of(node.children.begin(), node.children.end(), looks_ahead);
}

}  // namespace

Interpreter::Interpreter(const Dict& variables) : globals_(inside(nullptr)) {
  for (size_t index = 0; index < global_functions().size(); ++index) {
    globals_->variables.emplace_back(Value::string(global_functions()[index].name),
                                     Value::callable(Kind::kFunction, index));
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

// Each pass has a scope of its own: what it sets is gone in the next. The loop's condition is tested just before each
// pass, so that it sees what earlier ones did to a namespace, unless the body needs to know what is still to come.
Interpreter::Flow Interpreter::run_loop(const Closure& loop, const Value& sequence, Text& out) {
  const Node& target = loop.node->children[0];
  const Node& condition = loop.node->children[2];
  const Node& body = loop.node->children[3];
  const auto skips = [&](const Value& element) {
    if (condition.syntax == Syntax::kConstant) return !condition.value.truthy();
    const ScopePointer scope = inside(loop.scope);
    assign(target, element, scope);
    return !evaluate(condition, scope).truthy();
  };
  List listed = elements(sequence);
  const bool filtered_first = condition.syntax != Syntax::kConstant && looks_ahead(body);
  if (filtered_first) std::erase_if(listed, skips);

  const Value items(std::move(listed));
  const Value name = Value::string("loop");
  const Value deeper = loop.node->value.truthy() ? enclose({loop.node, loop.scope, loop.loop_depth + 1}) : Value();
  int64_t passes = 0;
  Value previous;
  for (const Value& element : items.items()) {
    if (!filtered_first && skips(element)) continue;
    const ScopePointer scope = inside(loop.scope);
    List state{items, Value::integer(passes++), Value::integer(loop.loop_depth), deeper,
               std::exchange(previous, element)};
    scope->variables.emplace_back(name, Value(std::move(state), Kind::kLoop));
    assign(target, element, scope);
    if (execute(body, scope, out) == Flow::kBreak) break;
  }
  return passes == 0 ? execute(loop.node->children[4], inside(loop.scope), out) : Flow::kNext;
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
