// A parsed template.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/value.h"

namespace khipu::jinja {

// Each comment lists the node's children.
enum class Syntax : uint8_t {
  kConstant,     // none: `value` is the constant
  kVariable,     // none: `value` is the name
  kList,         // items
  kTuple,        // items
  kDict,         // key, value, key, value...
  kAttribute,    // object; `value` is the name
  kItem,         // object, key
  kSlice,        // object, start, stop, step
  kCall,         // callee, arguments
  kBuiltin,      // subject, arguments: a filter or a test. Without `builtin`, `value` says what is unsupported
  kKeyword,      // the argument or a parameter's default; `value` is the name
  kSpreadList,   // *argument
  kSpreadDict,   // **argument
  kNot,          // operand
  kAnd,          // left, right
  kOr,           // left, right
  kBinary,       // left, right
  kComparison,   // first operand, then a kBinary for each link, whose one child is the right operand
  kConditional,  // result, condition, other result
  kCapture,      // a block, whose output is the value

  kBlock,      // statements
  kOutput,     // expression
  kIf,         // condition, block, condition, block... An `else` has the condition true
  kFor,        // target, sequence, condition, body, `else` block; `value` is true if it is recursive
  kSet,        // target, expression
  kWith,       // block, target, expression, target, expression...
  kMacro,      // body, then a kKeyword for each parameter; `value` is the name
  kCallBlock,  // the call, and the kMacro that it gets as `caller`
  kBreak,
  kContinue,
};

struct Node {
  Syntax syntax = Syntax::kConstant;
  Operator operation = Operator::kAdd;
  int line = 0;
  int height = 1;
  Value value;
  Builtin builtin = nullptr;
  std::vector<Node> children;
};

struct Program {
  Node root;
  std::vector<std::string> warnings;
};

Program parse(std::string_view source);

}  // namespace khipu::jinja
