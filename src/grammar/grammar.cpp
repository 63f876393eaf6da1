#include "grammar/grammar.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base/error.h"

namespace khipu::grammar {
namespace {

using enum Expression::Kind;

// Spreads a property from parts to wholes. An expression gets it once `lacking` of its parts have.
std::vector<bool> spread(std::span<const Expression> all, std::vector<size_t> lacking) {
  std::vector<std::vector<Id>> wholes(all.size());
  std::vector<Id> found;
  for (Id id = 0; id < std::ssize(all); ++id) {
    for (const Id part : all[id].parts) wholes[part].push_back(id);
    if (lacking[id] == 0) found.push_back(id);
  }
  std::vector<bool> has(all.size());
  for (size_t next = 0; next < found.size(); ++next) {
    has[found[next]] = true;
    for (const Id whole : wholes[found[next]]) {
      if (lacking[whole] > 0 && --lacking[whole] == 0) found.push_back(whole);
    }
  }
  return has;
}

enum class Text { kAny, kEmpty };

std::vector<bool> matching(std::span<const Expression> all, Text text) {
  std::vector<size_t> lacking;
  for (const Expression& each : all) {
    const bool is_free = each.kind == kRepeat ? each.least == 0 : each.kind != kChoice && text == Text::kAny;
    lacking.push_back(each.kind == kSequence ? each.parts.size() : is_free ? 0 : 1);
  }
  return spread(all, std::move(lacking));
}

// An expression on a cycle of first parts, if there is one. Every cycle passes through a rule.
std::optional<Id> left_recursive_rule(std::vector<Expression> all, const std::map<Id, std::string>& rules) {
  const std::vector<bool> may_be_empty = matching(all, Text::kEmpty);
  std::vector<size_t> first_parts;
  for (Expression& each : all) {
    const auto solid = std::ranges::find_if(each.parts, [&](Id part) { return !may_be_empty[part]; });
    if (each.kind == kSequence && solid != each.parts.end()) each.parts.erase(solid + 1, each.parts.end());
    first_parts.push_back(each.parts.size());
  }
  const std::vector<bool> bottoms_out = spread(all, std::move(first_parts));
  auto id = static_cast<Id>(std::find(bottoms_out.begin(), bottoms_out.end(), false) - bottoms_out.begin());
  if (id == std::ssize(all)) return std::nullopt;
  for (std::vector<bool> seen(all.size()); !seen[id] || !rules.contains(id);) {
    seen[id] = true;
    id = *std::ranges::find_if(all[id].parts, [&](Id part) { return !bottoms_out[part]; });
  }
  return id;
}

}  // namespace

Id Builder::add(Expression expression) {
  if (expressions_.size() == kMaxExpressions) fail("it is over the limit of {} expressions", kMaxExpressions);
  expressions_.push_back(std::move(expression));
  return static_cast<Id>(expressions_.size() - 1);
}

Id Builder::bytes(int first, int last) {
  const auto known = byte_ranges_.find({first, last});
  return known != byte_ranges_.end() ? known->second : byte_ranges_[{first, last}] = add({kBytes, {}, first, last});
}

Id Builder::literal(std::string_view text) {
  std::vector<Id> parts;
  for (const unsigned char byte : text) parts.push_back(bytes(byte, byte));
  return parts.size() == 1 ? parts.front() : sequence(std::move(parts));
}

Id Builder::repeat(Id part, int least, int most) {
  return least > most ? nothing() : add({kRepeat, {part}, least, most});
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
