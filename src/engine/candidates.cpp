#include "engine/candidates.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace khipu {
namespace {

constexpr size_t kBlock = 32;

bool better(const Candidate& one, const Candidate& other) {
  return one.logit != other.logit ? one.logit > other.logit : one.token < other.token;
}

// Without a branch, so that the compiler makes vector compares of it.
bool any_above(const float* block, float floor) {
  int above = 0;
  for (size_t index = 0; index < kBlock; ++index) above |= block[index] > floor ? -1 : 0;
  return above != 0;
}

}  // namespace

void Candidates::reset(std::span<const float> logits) {
  row_ = logits;
  changed_.clear();
  list_.clear();
}

void Candidates::adjust(const std::map<Token, float>& amounts, const std::function<float(float, float)>& change) {
  for (const auto& [token, amount] : amounts) {
    if (token < 0 || static_cast<size_t>(token) >= row_.size()) continue;
    float& logit = changed_.try_emplace(token, row_[token]).first->second;
    logit = change(std::min(logit, FLT_MAX), amount);
  }
  for (Candidate& candidate : list_) {
    const auto found = amounts.find(candidate.token);
    if (found != amounts.end()) candidate.logit = std::min(change(candidate.logit, found->second), FLT_MAX);
  }
  std::erase_if(list_, [](const Candidate& candidate) { return !(candidate.logit > -INFINITY); });
}

// Visits, by token, those above `floor`, which the visitor may raise.
template <class Visit>
void Candidates::scan_row(const float& floor, const Visit& visit) const {
  const auto offer = [&](size_t token, float logit) {
    if (logit > floor) visit(Candidate{static_cast<Token>(token), std::min(logit, FLT_MAX)});
  };
  size_t next = 0;
  const auto scan_to = [&](size_t end) {
    while (next < end) {
      const size_t stop = std::min(end, next + kBlock);
      if (stop - next == kBlock && !any_above(&row_[next], floor)) next = stop;
      for (; next < stop; ++next) offer(next, row_[next]);
    }
  };
  for (const auto& [token, logit] : changed_) {
    scan_to(token);
    offer(next++, logit);
  }
  scan_to(row_.size());
}

// Collects up to twice `count`, then keeps the better half and raises the floor to its worst.
void Candidates::select_from_row(size_t count) {
  float floor = -INFINITY;
  scan_row(floor, [&](const Candidate& candidate) {
    list_.push_back(candidate);
    if (list_.size() / 2 < count) return;
    std::nth_element(list_.begin(), list_.begin() + count - 1, list_.end(), better);
    list_.resize(count);
    floor = list_.back().logit;
  });
  row_ = {};
  changed_.clear();
}

std::vector<Candidate>& Candidates::list() {
  if (!row_.empty()) select_from_row(SIZE_MAX);
  return list_;
}

void Candidates::keep_best(size_t count) {
  if (!row_.empty()) select_from_row(count);
  sort_best(count);
  list_.resize(std::min(count, list_.size()));
}

void Candidates::sort_best(size_t count) {
  if (std::is_sorted(list().begin(), list().end(), better)) return;
  const auto end = list_.begin() + std::min(count, list_.size());
  std::nth_element(list_.begin(), end, list_.end(), better);
  std::sort(list_.begin(), end, better);
}

void Candidates::normalise() {
  if (list().empty()) return;
  const float highest = std::min_element(list_.begin(), list_.end(), better)->logit;
  double sum = 0;
  for (Candidate& candidate : list_) sum += candidate.probability = std::exp(candidate.logit - highest);
  for (Candidate& candidate : list_) candidate.probability /= sum;
}

}  // namespace khipu
