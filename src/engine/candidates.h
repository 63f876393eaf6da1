// The tokens still in the running while one is sampled.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "base/token.h"

namespace khipu {

struct Candidate {
  Token token = 0;
  float logit = 0;
  double probability = 0;  // as of the last normalise()
};

// It starts as a view of a row of logits plus a few changes, so that top-k reads the row once and never copies it.
// A logit that is NaN or minus infinity is no candidate, and plus infinity counts as the greatest float.
class Candidates {
 public:
  // `logits` must last until the next reset.
  void reset(std::span<const float> logits);

  // Replaces each listed token's logit with `change(logit, amount)`. Tokens outside the row are skipped.
  void adjust(const std::map<Token, float>& amounts, const std::function<float(float, float)>& change);

  // Keeps the `count` best, best first. Ties go to the lower token.
  void keep_best(size_t count);
  // Puts at least the `count` best first, in order, and drops nothing.
  void sort_best(size_t count);
  void sort() { sort_best(SIZE_MAX); }
  // Softmax.
  void normalise();

  // By token until something sorts them.
  std::vector<Candidate>& list();

 private:
  void select_from_row(size_t count);
  template <class Visit>
  void scan_row(const float& floor, const Visit& visit) const;

  std::span<const float> row_;  // empty once `list_` holds the candidates
  std::map<Token, float> changed_;
  std::vector<Candidate> list_;
};

}  // namespace khipu
