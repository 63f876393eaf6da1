#include "engine/drafter.h"

#include <algorithm>

#include "compute/cost.h"

namespace khipu {
namespace {

// A desktop CPU does about so many 8-bit multiply-adds in the time that it reads a byte.
constexpr double kMultiplyAddsPerByte = 12;
// Nobody asks for n-grams, so they must not lose time on a CPU that multiplies a few times more slowly than that.
constexpr float kLeastNgramChance = 0.25F;
// A user who names a drafter wants it used, even where the plans say that it can hardly pay.
constexpr float kHighestDraftCost = 0.4F;
// The model's drafter can be judged only by its drafts, so it gets one after so many steps without.
constexpr int kStepsBetweenTrials = 16;

double cost_of(const Plan& plan, int tokens) {
  constexpr int kUsualDepth = 1024;
  const SequenceLoad load{.earlier_rows = kUsualDepth, .tokens = tokens, .outputs = tokens};
  const StepCost cost = step_cost(plan, {&load, 1});
  return cost.bytes + cost.multiply_adds / kMultiplyAddsPerByte;
}

}  // namespace

// A further token costs its arithmetic, and the weights of the experts that it alone chooses.
DraftCosts::DraftCosts(const Network& network) {
  constexpr int kUsualDrafts = 4;
  if (!network.decoder) return;
  const double alone = cost_of(*network.decoder, 1);
  token = static_cast<float>((cost_of(*network.decoder, 1 + kUsualDrafts) / alone - 1) / kUsualDrafts);
  if (network.draft) model_pass = static_cast<float>(cost_of(network.draft->plan, 1) / alone);
}

// The speed is that of the whole step. The fuller that is, the less a token gains by sharing it, and the surer a draft
// must be.
Drafter::Length Drafter::best_length(const std::function<float(int)>& chance, float least_chance, float draft_cost,
                                     int most, int load) const {
  const float cost_of_each = std::min(draft_cost, kHighestDraftCost);
  auto tokens = static_cast<float>(1 + load);
  float cost = 1 + std::min(costs_.token, kHighestDraftCost) * static_cast<float>(load);
  int count = 0;
  for (float all_right = 1; count < most; ++count) {
    all_right *= chance(count);
    if (all_right < least_chance || all_right / cost_of_each <= tokens / cost) break;
    tokens += all_right;
    cost += cost_of_each;
  }
  return {count, tokens / cost};
}

Drafter::Length Drafter::model_length(int most, int load) {
  if (!costs_.model_pass) return {};
  most = std::min(most, options_.most_from_model);
  Length length =
      best_length([this](int) { return model_rate_.get(); }, 0, costs_.token + *costs_.model_pass, most, load);
  const int least = std::max(options_.least_from_model, ++steps_without_model_ > kStepsBetweenTrials ? 1 : 0);
  length.tokens = std::max(length.tokens, std::min(least, most));
  return length;
}

Draft Drafter::propose(std::span<const Token> text, int most, int load) {
  Length repeated;
  if (options_.from_ngrams) {
    ngrams_.follow(text);
    repeated = best_length([this](int ahead) { return ngrams_.chance(ahead); }, kLeastNgramChance, costs_.token,
                           std::min(most, options_.most_from_ngrams), load);
  }
  const Length guessed = model_length(most, load);
  asked_model_ = guessed.tokens > 0 && (repeated.tokens == 0 || guessed.speed > repeated.speed);
  if (asked_model_) {
    steps_without_model_ = 0;
    return {.from_model = guessed.tokens};
  }
  Draft draft;
  for (int ahead = 0; ahead < repeated.tokens; ++ahead) draft.tokens.push_back(ngrams_.guess(text, ahead));
  return draft;
}

void Drafter::learn(int drafts, int accepted) {
  if (!asked_model_) return;
  for (int draft = 0; draft < std::min(accepted + 1, drafts); ++draft) model_rate_.note(draft < accepted);
}

}  // namespace khipu
