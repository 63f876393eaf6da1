// A set of texts, as a graph of expressions over bytes. GBNF and JSON Schema are both compiled to it.
#pragma once

#include <climits>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace khipu::grammar {

using Id = int;  // of an expression
inline constexpr int kUnbounded = INT_MAX;

struct Expression {
  enum class Kind { kBytes, kToken, kOtherToken, kSequence, kChoice, kRepeat, kCut, kSet };
  Kind kind = Kind::kChoice;
  std::vector<Id> parts;  // of a set: the required members, the optional ones, any other, and the separator
  int least = 0;          // the first byte of a range, a token, a count, or a set's required members
  int most = 0;
};

struct Grammar {
  std::vector<Expression> expressions;
  // An expression that matches no text is never entered, so whatever has been accepted can be finished.
  std::vector<bool> matches_some;
  Id root = 0;

  size_t bytes() const;
};

class Builder {
 public:
  static constexpr size_t kMaxExpressions = 1'000'000;
  static constexpr size_t kMaxSetMembers = 62;

  Id add(Expression expression);
  Id bytes(int first, int last);
  Id literal(std::string_view text);
  Id sequence(std::vector<Id> parts) { return add({Expression::Kind::kSequence, std::move(parts)}); }
  Id choice(std::vector<Id> parts) { return add({Expression::Kind::kChoice, std::move(parts)}); }
  Id nothing() { return choice({}); }
  // Counts are kept as numbers, so a large one costs no more than a small one.
  Id repeat(Id part, int least, int most = kUnbounded);
  Id optional(Id part) { return repeat(part, 0, 1); }
  // Once a text has come this far, its readings that have not are dropped. Something must be written before it.
  Id cut() { return add({Expression::Kind::kCut}); }
  // The marker and a cut. After a repetition, that makes "up to the first".
  Id commit(std::string_view marker) { return sequence({literal(marker), cut()}); }
  // Each member at most once and `other` any number of times, in any order. None of them may match the empty text.
  Id set(std::vector<Id> required, const std::vector<Id>& optional, Id other, Id separator);
  // Copies what its root uses.
  Id include(const Grammar& grammar);

  // A rule can be used before it is defined, and inside its own definition. Its name is for errors.
  Id declare(std::string name);
  void define(Id rule, Id body) { expressions_[rule].parts = {body}; }

  // Throws if no text matches, or a rule can start with itself.
  Grammar finish(Id root) &&;

 private:
  std::vector<Expression> expressions_;
  std::map<Id, std::string> names_;
  std::unordered_map<int, Id> byte_ranges_;  // by the two bytes
};

}  // namespace khipu::grammar
