#include <algorithm>

#include "base/error.h"
#include "jinja/budget.h"
#include "jinja/interpreter.h"

namespace khipu::jinja {

Value Interpreter::evaluate(const Node& node, const ScopePointer& scope) {
  const Recursion recursion;
  line_ = node.line;
  spend(1);
  switch (node.syntax) {
    case Syntax::kConstant:
      return node.value;
    case Syntax::kVariable:
      for (const Scope* outer = scope.get(); outer != nullptr; outer = outer->outer.get()) {
        spend(1 + outer->variables.size() * (1 + node.value.text().size() / 16) / 8);
        for (const auto& variable : outer->variables) {
          if (variable.first.bytes() == node.value.bytes()) return variable.second;
        }
      }
      return Value::undefined(node.value);
    case Syntax::kList:
    case Syntax::kTuple:
    case Syntax::kDict:
      return evaluate_collection(node, scope);
    case Syntax::kCall:
      return evaluate_call(node, scope);
    case Syntax::kComparison:
      return evaluate_comparison(node, scope);
    case Syntax::kConditional:
      return evaluate(node.children[evaluate(node.children[1], scope).truthy() ? 0 : 2], scope);
    case Syntax::kCapture:
      return Value(capture(node.children[0], inside(scope)));
    default:
      return evaluate_operands(node, scope);
  }
}

// The nodes that start by evaluating their first child.
Value Interpreter::evaluate_operands(const Node& node, const ScopePointer& scope) {
  Value first = evaluate(node.children[0], scope);
  switch (node.syntax) {
    case Syntax::kNot:
      return Value::boolean(!first.truthy());
    case Syntax::kAnd:
    case Syntax::kOr:
      return first.truthy() == (node.syntax == Syntax::kOr) ? first : evaluate(node.children[1], scope);
    case Syntax::kAttribute:
      return attribute(first, node.value);
    case Syntax::kItem:
      return item(first, evaluate(node.children[1], scope));
    case Syntax::kBinary:
      return apply(node.operation, first, evaluate(node.children[1], scope));
    default:
      const Arguments rest = evaluate_arguments(node, scope);
      if (node.syntax == Syntax::kSlice)
        return slice(first, rest.positional[0], rest.positional[1], rest.positional[2]);
      if (node.builtin == nullptr) throw Error(node.value.bytes());
      return node.builtin(first, rest);
  }
}

Value Interpreter::evaluate_collection(const Node& node, const ScopePointer& scope) {
  List items;
  for (const Node& child : node.children) items.push_back(evaluate(child, scope));
  if (node.syntax == Syntax::kList) return Value::growable_list(std::move(items));
  if (node.syntax == Syntax::kTuple) return Value(std::move(items), Kind::kTuple);
  Dict entries;
  for (size_t index = 0; index < items.size(); index += 2) set_entry(entries, items[index], items[index + 1]);
  return Value(std::move(entries));
}

Value Interpreter::evaluate_comparison(const Node& node, const ScopePointer& scope) {
  Value left = evaluate(node.children[0], scope);
  for (const Node& link : std::span(node.children).subspan(1)) {
    Value right = evaluate(link.children[0], scope);
    if (!apply(link.operation, left, right).truthy()) return Value::boolean(false);
    left = std::move(right);
  }
  return Value::boolean(true);
}

Arguments Interpreter::evaluate_arguments(const Node& call, const ScopePointer& scope) {
  Arguments arguments;
  for (const Node& argument : std::span(call.children).subspan(1)) {
    if (argument.syntax == Syntax::kKeyword) {
      set_entry(arguments.named, argument.value, evaluate(argument.children[0], scope));
    } else if (argument.syntax == Syntax::kSpreadList) {
      for (Value& element : elements(evaluate(argument.children[0], scope))) {
        arguments.positional.push_back(std::move(element));
      }
    } else if (argument.syntax == Syntax::kSpreadDict) {
      const Value dict = evaluate(argument.children[0], scope);
      for (const auto& [name, value] : dict.entries()) {
        if (!name.is(Kind::kString)) fail("an argument's name cannot be {}", name.describe());
        set_entry(arguments.named, name, value);
      }
    } else {
      arguments.positional.push_back(evaluate(argument, scope));
    }
  }
  line_ = call.line;
  return arguments;
}

Value Interpreter::evaluate_call(const Node& node, const ScopePointer& scope, const Value& caller) {
  const Value callee = evaluate(node.children[0], scope);
  Arguments arguments = evaluate_arguments(node, scope);
  if (caller.is(Kind::kMacro)) set_entry(arguments.named, Value::string("caller"), caller);
  return call(callee, arguments);
}

Value Interpreter::call(const Value& callee, const Arguments& arguments) {
  if (callee.is(Kind::kMethod)) {
    const Value& receiver = callee.items()[0];
    if (receiver.is_growable()) changeable_.push_back(receiver);
    return find_method(receiver.kind(), callee.items()[1].bytes())(receiver, arguments);
  }
  if (callee.is(Kind::kFunction)) {
    Value result = global_functions()[callee.callable_index()].function({}, arguments);
    if (result.is(Kind::kNamespace)) changeable_.push_back(result);
    return result;
  }
  if (callee.is(Kind::kLoop) && callee.items()[3].is(Kind::kMacro)) {
    const Closure loop = closures_[callee.items()[3].callable_index()];
    Text out;
    run_loop(loop, arguments.required(0, "iterable"), out);
    return Value(std::move(out));
  }
  if (!callee.is(Kind::kMacro)) fail("cannot call {}", callee.describe());
  const Closure macro = closures_[callee.callable_index()];  // a copy, as the body may add closures
  return call_macro(macro, arguments);
}

Value Interpreter::call_macro(const Closure& macro, const Arguments& arguments) {
  const std::span<const Node> parameters = std::span(macro.node->children).subspan(1);
  const ScopePointer scope = inside(macro.scope);
  for (size_t index = 0; index < parameters.size(); ++index) {
    const Node& parameter = parameters[index];
    const Value* given = arguments.find(index, parameter.value.bytes());
    set_entry(scope->variables, parameter.value, given != nullptr ? *given : evaluate(parameter.children[0], scope));
  }
  Dict extra;
  for (const auto& argument : arguments.named) {
    const auto takes = [&](const Node& parameter) { return equal(parameter.value, argument.first); };
    if (std::any_of(parameters.begin(), parameters.end(), takes)) continue;
    (argument.first.bytes() == "caller" ? scope->variables : extra).push_back(argument);
  }
  scope->variables.emplace_back(Value::string("kwargs"), Value(std::move(extra)));
  scope->variables.emplace_back(Value::string("varargs"),
                                Value(arguments.without_first(parameters.size()).positional, Kind::kTuple));
  return Value(capture(macro.node->children[0], scope));
}

}  // namespace khipu::jinja
