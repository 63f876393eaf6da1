#include "engine/canvas.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/bytes.h"

namespace khipu {

Canvas::Canvas(std::span<const Token> prompt, int masks, Token mask, const DenoisingOptions& options, uint32_t seed)
    : tokens_(prompt.begin(), prompt.end()),
      mask_(mask),
      options_(options),
      random_(seed),
      settled_(static_cast<int>(prompt.size())),
      most_block_steps_(std::max(
          options.steps / (options.block_length > 0 ? divide_up(settled_ + masks, options.block_length) : 1), 1)),
      block_end_(settled_) {
  tokens_.resize(prompt.size() + masks, mask);
  start_block();
}

void Canvas::start_block() {
  const int left = static_cast<int>(tokens_.size()) - block_end_;
  block_masks_ = options_.block_length > 0 ? std::min(options_.block_length, left) : left;
  block_end_ += block_masks_;
  block_steps_ = std::min(most_block_steps_, block_masks_);
  step_ = 0;
}

std::vector<int> Canvas::open_places() const {
  std::vector<int> places;
  for (int place = settled_; place < block_end_; ++place) {
    if (tokens_[place] == mask_) places.push_back(place);
  }
  return places;
}

int Canvas::due(int open) const {
  if (step_ + 1 >= block_steps_) return open;
  if (options_.block_length > 0) {
    return std::min(block_masks_ / block_steps_ + (step_ < block_masks_ % block_steps_ ? 1 : 0), open);
  }
  // Time runs from 1 down to epsilon, and the masks that are left are in proportion to it.
  const auto time = [&](int step) {
    return 1 - static_cast<float>(step) / static_cast<float>(block_steps_) * (1 - options_.epsilon);
  };
  return static_cast<int>(static_cast<float>(open) * (1 - time(step_ + 1) / time(step_)));
}

std::vector<size_t> Canvas::choose(std::span<const Guess> guesses, int count) {
  using enum DenoisingOptions::Order;
  std::vector<size_t> chosen(guesses.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  if (options_.order == kByChance) {
    std::erase_if(chosen, [&](size_t) { return uniform() * static_cast<double>(guesses.size()) >= count; });
    return chosen;
  }
  std::vector<double> merits;
  for (const Guess& guess : guesses) {
    merits.push_back(options_.order == kRandom ? uniform() : guess.merit);
    // The best few under Gumbel noise are a draw without replacement.
    if (options_.order_temperature > 0) merits.back() -= options_.order_temperature * std::log(-std::log(uniform()));
  }
  std::ranges::stable_sort(chosen, std::greater(), [&](size_t index) { return merits[index]; });
  chosen.resize(count);
  return chosen;
}

void Canvas::keep_some(std::span<const Guess> guesses) {
  const std::vector<int> places = open_places();
  for (const size_t index : choose(guesses, due(static_cast<int>(places.size()))))
    tokens_[places[index]] = guesses[index].token;
  while (settled_ < block_end_ && tokens_[settled_] != mask_) ++settled_;
  ++step_;
  if (settled_ == block_end_) start_block();
}

}  // namespace khipu
