// What may follow `is`.
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/printing.h"

namespace khipu::jinja {
namespace {

template <Kind... kKinds>
Value has_kind(const Value& subject, const Arguments&) {
  return Value::boolean((subject.is(kKinds) || ...));
}

template <Operator kOperator>
Value compares(const Value& subject, const Arguments& arguments) {
  return apply(kOperator, subject, arguments.required(0, "other"));
}

template <bool kValue>
Value is_exactly(const Value& subject, const Arguments&) {
  return Value::boolean(subject.is_same(Value::boolean(kValue)));
}

Value leaves_remainder(const Value& subject, const Value& divisor, int remainder) {
  return Value::boolean(equal(apply(Operator::kModulo, subject, divisor), Value::integer(remainder)));
}

Value ask_string(const Value& subject, std::string_view method) {
  return find_method(Kind::kString, method)(Value(to_text(subject)), {});
}

// Undefined acts as an empty sequence, and a mapping has a length and items, so Jinja counts both.
constexpr NamedBuiltin kTests[] = {
    {"defined", [](const Value& subject, const Arguments&) { return Value::boolean(!subject.is(Kind::kUndefined)); }},
    {"undefined", has_kind<Kind::kUndefined>},
    {"none", has_kind<Kind::kNone>},
    {"boolean", has_kind<Kind::kBool>},
    {"true", is_exactly<true>},
    {"false", is_exactly<false>},
    {"integer", has_kind<Kind::kInteger>},
    {"float", has_kind<Kind::kFloat>},
    {"number", has_kind<Kind::kBool, Kind::kInteger, Kind::kFloat>},
    {"string", has_kind<Kind::kString>},
    {"mapping", has_kind<Kind::kDict>},
    {"sequence", has_kind<Kind::kUndefined, Kind::kString, Kind::kList, Kind::kTuple, Kind::kDict>},
    {"iterable", has_kind<Kind::kUndefined, Kind::kString, Kind::kList, Kind::kTuple, Kind::kDict, Kind::kGenerator>},
    {"callable", has_kind<Kind::kUndefined, Kind::kLoop, Kind::kMethod, Kind::kFunction, Kind::kMacro>},
    {"escaped", [](const Value& subject, const Arguments&) { return Value::boolean(subject.is_markup()); }},
    {"lower", [](const Value& subject, const Arguments&) { return ask_string(subject, "islower"); }},
    {"upper", [](const Value& subject, const Arguments&) { return ask_string(subject, "isupper"); }},
    {"even", [](const Value& subject, const Arguments&) { return leaves_remainder(subject, Value::integer(2), 0); }},
    {"odd", [](const Value& subject, const Arguments&) { return leaves_remainder(subject, Value::integer(2), 1); }},
    {"divisibleby",
     [](const Value& subject, const Arguments& arguments) {
       return leaves_remainder(subject, arguments.required(0, "num"), 0);
     }},
    {"sameas",
     [](const Value& subject, const Arguments& arguments) {
       return Value::boolean(subject.is_same(arguments.required(0, "other")));
     }},
    {"filter",
     [](const Value& subject, const Arguments&) { return Value::boolean(find_filter(subject.bytes()) != nullptr); }},
    {"test",
     [](const Value& subject, const Arguments&) { return Value::boolean(find_test(subject.bytes()) != nullptr); }},
    {"in", compares<Operator::kIn>},
    {"==", compares<Operator::kEqual>},
    {"eq", compares<Operator::kEqual>},
    {"equalto", compares<Operator::kEqual>},
    {"!=", compares<Operator::kNotEqual>},
    {"ne", compares<Operator::kNotEqual>},
    {"<", compares<Operator::kLess>},
    {"lt", compares<Operator::kLess>},
    {"lessthan", compares<Operator::kLess>},
    {"<=", compares<Operator::kLessOrEqual>},
    {"le", compares<Operator::kLessOrEqual>},
    {">", compares<Operator::kGreater>},
    {"gt", compares<Operator::kGreater>},
    {"greaterthan", compares<Operator::kGreater>},
    {">=", compares<Operator::kGreaterOrEqual>},
    {"ge", compares<Operator::kGreaterOrEqual>},
};

}  // namespace

Builtin find_test(std::string_view name) { return find_builtin(kTests, name); }

}  // namespace khipu::jinja
