// A set of texts, as a graph of expressions over bytes. GBNF and JSON Schema are both compiled to it.
#pragma once

#include <climits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace khipu::grammar {

using Id = int;  // of an expression
inline constexpr int kUnbounded = INT_MAX;

struct Expression {
  enum class Kind { kBytes, kToken, kOtherToken, kSequence, kChoice, kRepeat };
  Kind kind = Kind::kChoice;
  std::vector<Id> parts;
  int least = 0;  // the first byte of a range, a token, or a count
  int most = 0;
};

struct Grammar {
  std::vector<Expression> expressions;
  // An expression that matches no text is never entered, so whatever has been accepted can be finished.
  std::vector<bool> matches_some;
  Id root = 0;
};

class Builder {
 public:
  static constexpr size_t kMaxExpressions = 1'000'000;

  Id add(Expression expression);
  Id bytes(int first, int last);
  Id literal(std::string_view text);
  Id sequence(std::vector<Id> parts) { return add({Expression::Kind::kSequence, std::move(parts)}); }
  Id choice(std::vector<Id> parts) { return add({Expression::Kind::kChoice, std::move(parts)}); }
  Id nothing() { return choice({}); }
  // Counts are kept as numbers, so a large one costs no more than a small one.
  Id repeat(Id part, int least, int most = kUnbounded);
  Id optional(Id part) { return repeat(part, 0, 1); }

  // A rule can be used before it is defined, and inside its own definition. Its name is for errors.
  Id declare(std::string name);
  void define(Id rule, Id body) { expressions_[rule].parts = {body}; }

  // Throws if no text matches, or a rule can start with itself.
  Grammar finish(Id root) &&;

 private:
  std::vector<Expression> expressions_;
  std::map<Id, std::string> names_;
  std::map<std::pair<int, int>, Id> byte_ranges_;
};

}  // namespace khipu::grammar
