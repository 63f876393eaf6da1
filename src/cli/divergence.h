// Statistics over scored tokens, printed in the lines that scripts for llama-perplexity look for.
#pragma once

#include <span>
#include <vector>

#include "base/token.h"

namespace khipu {

// A mean and its standard error.
struct Estimate {
  double value = 0;
  double error = 0;

  // Of a function of the mean, to first order.
  Estimate exponential() const;
  Estimate square_root() const;
};

class Average {
 public:
  void add(double sample);
  Estimate estimate() const;

 private:
  double count_ = 0;
  double mean_ = 0;
  double squared_deviations_ = 0;
};

// How far a model's predictions are from a base model's.
class Divergence {
 public:
  // Both rows are log-probabilities, and `next` is the token that came.
  void add(std::span<const float> model, std::span<const float> base, Token next);

  static void print_heading();
  void print_row(int chunk) const;
  void print_summary();

 private:
  double covariance() const;  // of the two mean losses

  Average loss_;  // negative log-probability of the next token
  Average base_loss_;
  Average extra_loss_;
  Average divergence_;
  Average change_;  // in the next token's probability
  Average squared_change_;
  Average same_top_;
  std::vector<double> divergences_;
  std::vector<double> changes_;
};

}  // namespace khipu
