// Decides what one reply drafts, and how far: for as long as a further token is likelier to save time than to waste it.
#pragma once

#include <functional>

#include "compute/network.h"
#include "engine/draft.h"
#include "engine/ngram_guesser.h"

namespace khipu {

// In steps of one token. They are worked out from the plans, and not timed, so a reply's drafts can be repeated.
struct DraftCosts {
  explicit DraftCosts(const Network& network);

  float token = 1;                  // one more in a step
  std::optional<float> model_pass;  // a step of the model's drafter, if it has one
};

class Drafter {
 public:
  // Both must outlive it.
  Drafter(const DraftOptions& options, const DraftCosts& costs)
      : options_(options), costs_(costs), ngrams_(options.least_match) {}

  // The text must extend the last one. `load` counts the other tokens of the step.
  Draft propose(std::span<const Token> text, int most, int load);
  // What became of the last proposal.
  void learn(int drafts, int accepted);

 private:
  struct Length {
    int tokens = 0;
    float speed = 0;  // tokens for each unit of cost
  };

  Length best_length(const std::function<float(int ahead)>& chance, float least_chance, float draft_cost, int most,
                     int load) const;
  Length model_length(int most, int load);

  const DraftOptions& options_;
  const DraftCosts& costs_;
  NgramGuesser ngrams_;
  HitRate model_rate_{0.7F};
  bool asked_model_ = false;
  int steps_without_model_ = 0;
};

}  // namespace khipu
