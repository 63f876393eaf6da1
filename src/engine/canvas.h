// A diffusion model's text: the prompt, and a reply that starts as masks. Each step guesses at the masks, and keeps
// some of the guesses for good. The schedules are those of Dream and LLaDA, as llama.cpp counts them.
#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "base/token.h"

namespace khipu {

struct DenoisingOptions {
  static constexpr int kMaxSteps = 1 << 16;
  static constexpr float kMaxGuidance = 1000;

  // Which guesses are kept first. Numbered as llama.cpp's --diffusion-algorithm.
  enum class Order {
    kByChance,  // each as likely as the schedule says, so their number varies
    kEntropy,
    kMargin,  // between the two likeliest tokens
    kRandom,
    kConfidence  // the guess's probability
  };

  int steps = 128;  // no more are taken than there are masks
  Order order = Order::kConfidence;
  float order_temperature = 0;  // above 0, the order is drawn by the softmax of the merits
  int block_length = 0;         // if set, blocks of so many places are finished one by one, at an even pace
  float epsilon = 1e-3F;        // without blocks: the time at which the schedule ends
  float guidance = 0;           // logits move so many times further away from those without the prompt
  bool shows_canvas = false;
};

class Canvas {
 public:
  struct Guess {
    Token token = 0;
    double merit = 0;  // by the options' order
  };

  // The steps are shared among as many blocks as the whole text has, as if the prompt had some too.
  Canvas(std::span<const Token> prompt, int masks, Token mask, const DenoisingOptions& options, uint32_t seed);

  std::span<const Token> tokens() const { return tokens_; }
  // The tokens before the first mask of the reply.
  int settled() const { return settled_; }
  // Where this step is to guess. Empty once no mask is left.
  std::vector<int> open_places() const;
  // Takes a guess for each open place, and ends the step.
  void keep_some(std::span<const Guess> guesses);

 private:
  void start_block();
  int due(int open) const;
  std::vector<size_t> choose(std::span<const Guess> guesses, int count);
  double uniform() { return (static_cast<double>(random_()) + 0.5) * 0x1p-32; }

  std::vector<Token> tokens_;
  Token mask_;
  DenoisingOptions options_;
  std::mt19937 random_;
  int settled_;
  int most_block_steps_;
  int block_end_;
  int block_masks_ = 0;  // at its start
  int block_steps_ = 0;
  int step_ = 0;  // within the block
};

}  // namespace khipu
