#include "cli/divergence.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/base_run.h"

namespace khipu {
namespace {

double squared(double value) { return value * value; }

Estimate percent(const Estimate& share) { return {100 * share.value, 100 * share.error}; }

std::string shown(const Estimate& estimate, int width, int decimals) {
  return fmt::format("{0:{2}.{3}f} ± {1:{2}.{3}f}", estimate.value, estimate.error, width, decimals);
}

// Calls `print(label, value)` from the maximum down to the minimum, interpolating between samples.
template <class Print>
void print_percentiles(std::vector<double>& samples, std::initializer_list<double> percentiles, const Print& print) {
  std::sort(samples.begin(), samples.end());
  print("Maximum", samples.back());
  for (const double percentile : percentiles) {
    const double place = percentile / 100 * static_cast<double>(samples.size() - 1);
    const auto below = static_cast<size_t>(place);
    print(percentile == 50 ? "Median" : fmt::format("{:4.1f}%", percentile),
          std::lerp(samples[below], samples[static_cast<size_t>(std::ceil(place))], place - std::floor(place)));
  }
  print("Minimum", samples.front());
}

}  // namespace

Estimate Estimate::exponential() const { return {std::exp(value), std::exp(value) * error}; }

Estimate Estimate::square_root() const { return {std::sqrt(value), value > 0 ? error / (2 * std::sqrt(value)) : 0}; }

// Welford's update, which does not lose a small variance to cancellation.
void Average::add(double sample) {
  const double deviation = sample - mean_;
  mean_ += deviation / ++count_;
  squared_deviations_ += deviation * (sample - mean_);
}

Estimate Average::estimate() const {
  return {mean_, count_ > 1 ? std::sqrt(squared_deviations_ / (count_ * (count_ - 1))) : 0};
}

void Divergence::add(std::span<const float> model, std::span<const float> base, Token next) {
  double divergence = 0;
  for (size_t token = 0; token < base.size(); ++token) {
    // The base run has raised the unlikeliest tokens to its lowest level, so they are left out.
    if (base[token] > -kBaseRunRange) divergence += std::exp(base[token]) * (base[token] - model[token]);
  }
  const double change = std::exp(model[next]) - std::exp(base[next]);
  const auto top = [](std::span<const float> row) { return std::ranges::max_element(row) - row.begin(); };
  loss_.add(-model[next]);
  base_loss_.add(-base[next]);
  extra_loss_.add(base[next] - model[next]);
  divergence_.add(divergence);
  change_.add(change);
  squared_change_.add(squared(change));
  same_top_.add(top(model) == top(base) ? 1 : 0);
  divergences_.push_back(divergence);
  changes_.push_back(change);
}

double Divergence::covariance() const {
  return (squared(loss_.estimate().error) + squared(base_loss_.estimate().error) -
          squared(extra_loss_.estimate().error)) /
         2;
}

void Divergence::print_heading() {
  fmt::print("chunk{:^24}{:^27}{:^27}{:^21}{:>17}\n", "PPL", "ln(PPL(Q)/PPL(base))", "KL Divergence", "Δp RMS",
             "Same top p");
}

void Divergence::print_row(int chunk) const {
  fmt::print("{:4}    {}    {}    {}    {} %    {} %\n", chunk, shown(loss_.estimate().exponential(), 9, 4),
             shown(extra_loss_.estimate(), 10, 5), shown(divergence_.estimate(), 10, 5),
             shown(percent(squared_change_.estimate().square_root()), 6, 3),
             shown(percent(same_top_.estimate()), 6, 3));
}

void Divergence::print_summary() {
  const Estimate perplexity = loss_.estimate().exponential();
  const Estimate base = base_loss_.estimate().exponential();
  const double difference_variance =
      squared(perplexity.error) + squared(base.error) - 2 * perplexity.value * base.value * covariance();
  const double errors = loss_.estimate().error * base_loss_.estimate().error;
  const auto print_mean = [](const char* label, const Estimate& mean) {
    fmt::print("Mean {:<25}: {}\n", label, shown(mean, 10, 6));
  };
  fmt::print("\n====== Perplexity statistics ======\n");
  print_mean("PPL(Q)", perplexity);
  print_mean("PPL(base)", base);
  fmt::print("Cor(ln(PPL(Q)), ln(PPL(base))): {:6.2f}%\n", errors > 0 ? 100 * covariance() / errors : 0);
  print_mean("ln(PPL(Q)/PPL(base))", extra_loss_.estimate());
  print_mean("PPL(Q)/PPL(base)", extra_loss_.estimate().exponential());
  print_mean("PPL(Q)-PPL(base)", {perplexity.value - base.value, std::sqrt(std::max(difference_variance, 0.0))});

  fmt::print("\n====== KL divergence statistics ======\nMean    KLD: {}\n", shown(divergence_.estimate(), 10, 6));
  print_percentiles(divergences_, {99.9, 99, 95, 90, 50, 10, 5, 1, 0.1},
                    [](const std::string& label, double value) { fmt::print("{:<7} KLD: {:10.6f}\n", label, value); });

  fmt::print("\n====== Token probability statistics ======\nMean    Δp: {} %\n",
             shown(percent(change_.estimate()), 6, 3));
  print_percentiles(
      changes_, {99.9, 99, 95, 90, 75, 50, 25, 10, 5, 1, 0.1},
      [](const std::string& label, double value) { fmt::print("{:<7} Δp: {:6.3f}%\n", label, 100 * value); });
  fmt::print("RMS Δp    : {} %\n", shown(percent(squared_change_.estimate().square_root()), 6, 3));
  fmt::print("Same top p: {} %\n", shown(percent(same_top_.estimate()), 6, 3));
}

}  // namespace khipu
