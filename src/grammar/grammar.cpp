#include "grammar/grammar.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "base/error.h"

namespace khipu::grammar {
namespace {

using enum Expression::Kind;

// For each expression, how many of its first parts it depends on.
using PartCounts = std::vector<size_t>;

// Spreads a property from parts to wholes. An expression gets it once `lacking` of its `counted` parts have.
std::vector<bool> spread(std::span<const Expression> all, const PartCounts& counted, PartCounts lacking) {
  struct Use {
    Id whole;
    int earlier;  // use of the same part, or -1
  };
  std::vector<Use> uses;
  std::vector<int> last_use(all.size(), -1);
  std::vector<Id> found;
  for (Id id = 0; id < std::ssize(all); ++id) {
    for (const Id part : std::span(all[id].parts).first(counted[id])) {
      uses.push_back({id, std::exchange(last_use[part], static_cast<int>(uses.size()))});
    }
    if (lacking[id] == 0) found.push_back(id);
  }
  std::vector<bool> has(all.size());
  for (size_t next = 0; next < found.size(); ++next) {
    has[found[next]] = true;
    for (int use = last_use[found[next]]; use >= 0; use = uses[use].earlier) {
      const Id whole = uses[use].whole;
      if (lacking[whole] > 0 && --lacking[whole] == 0) found.push_back(whole);
    }
  }
  return has;
}

enum class Text { kAny, kEmpty };

std::vector<bool> matching(std::span<const Expression> all, Text text) {
  PartCounts counted, lacking;
  for (const Expression& each : all) {
    counted.push_back(each.kind == kSet ? each.least : each.parts.size());
    const bool needs_all = each.kind == kSequence || each.kind == kSet || each.kind == kCut;
    const bool is_free = each.kind == kRepeat ? each.least == 0 : each.kind != kChoice && text == Text::kAny;
    lacking.push_back(needs_all ? counted.back() : is_free ? 0 : 1);
  }
  return spread(all, counted, std::move(lacking));
}

// An expression on a cycle of first parts, if there is one. Every cycle passes through a rule.
std::optional<Id> left_recursive_rule(std::span<const Expression> all, const std::map<Id, std::string>& rules) {
  if (rules.empty()) return std::nullopt;  // what is included has been checked
  const std::vector<bool> may_be_empty = matching(all, Text::kEmpty);
  PartCounts first_parts;
  for (const Expression& each : all) {
    const auto solid = std::ranges::find_if(each.parts, [&](Id part) { return !may_be_empty[part]; });
    const bool ends_early = each.kind == kSequence && solid != each.parts.end();
    first_parts.push_back(ends_early ? solid - each.parts.begin() + 1 : each.parts.size());
  }
  const std::vector<bool> bottoms_out = spread(all, first_parts, first_parts);
  auto id = static_cast<Id>(std::find(bottoms_out.begin(), bottoms_out.end(), false) - bottoms_out.begin());
  if (id == std::ssize(all)) return std::nullopt;
  for (std::vector<bool> seen(all.size()); !seen[id] || !rules.contains(id);) {
    seen[id] = true;
    id = *std::ranges::find_if(all[id].parts, [&](Id part) { return !bottoms_out[part]; });
  }
  return id;
}

}  // namespace

size_t Grammar::bytes() const {
  constexpr size_t kAllocationBytes = 16;
  size_t total = expressions.capacity() * sizeof(Expression);
  for (const Expression& each : expressions) total += kAllocationBytes + each.parts.capacity() * sizeof(Id);
  return total;
}

Id Builder::add(Expression expression) {
  if (expressions_.size() == kMaxExpressions) fail("it is over the limit of {} expressions", kMaxExpressions);
  expressions_.push_back(std::move(expression));
  return static_cast<Id>(expressions_.size() - 1);
}

Id Builder::bytes(int first, int last) {
  const int key = first << 8 | last;
  const auto known = byte_ranges_.find(key);
  return known != byte_ranges_.end() ? known->second : byte_ranges_[key] = add({kBytes, {}, first, last});
}

Id Builder::literal(std::string_view text) {
  std::vector<Id> parts;
  parts.reserve(text.size());
  for (const unsigned char byte : text) parts.push_back(bytes(byte, byte));
  return parts.size() == 1 ? parts.front() : sequence(std::move(parts));
}

Id Builder::repeat(Id part, int least, int most) {
  return least > most ? nothing() : add({kRepeat, {part}, least, most});
}

Id Builder::set(std::vector<Id> required, const std::vector<Id>& optional, Id other, Id separator) {
  Expression made{kSet, {}, static_cast<int>(required.size())};
  made.parts = std::move(required);
  made.parts.insert(made.parts.end(), optional.begin(), optional.end());
  made.parts.insert(made.parts.end(), {other, separator});
  return add(std::move(made));
}

Id Builder::include(const Grammar& grammar) {
  std::vector<Id> copies(grammar.expressions.size(), -1);
  const auto copy_of = [&](Id id) {
    const Expression& original = grammar.expressions[id];
    if (copies[id] < 0) copies[id] = original.kind == kBytes ? bytes(original.least, original.most) : add(original);
    return copies[id];
  };
  size_t next = expressions_.size();
  const Id root = copy_of(grammar.root);
  // A copy has the original's numbers for its parts until this loop comes to it.
  for (; next < expressions_.size(); ++next) {
    std::vector<Id> parts = std::move(expressions_[next].parts);
    for (Id& part : parts) part = copy_of(part);
    expressions_[next].parts = std::move(parts);
  }
  return root;
}

Id Builder::declare(std::string name) { return names_.emplace(nothing(), std::move(name)).first->first; }

Grammar Builder::finish(Id root) && {
  if (const std::optional<Id> rule = left_recursive_rule(expressions_, names_)) {
    fail("{:.80} can start with itself. Rewrite it so that some text comes first", names_[*rule]);
  }
  std::vector<bool> matches_some = matching(expressions_, Text::kAny);
  if (!matches_some[root]) fail("it allows no text at all");
  return {std::move(expressions_), std::move(matches_some), root};
}

}  // namespace khipu::grammar
