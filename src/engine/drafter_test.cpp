#include "engine/drafter.h"

#include <gtest/gtest.h>

#include <random>

namespace khipu {
namespace {

// On a CPU without VNNI a draft costs about 0.3 steps, so one for every 20 tokens is half of the 3% that is allowed.
TEST(Drafter, RandomLettersGetFewDraftsThoughThePlansCallThemCheap) {
  constexpr int kReplies = 50;
  constexpr int kTokens = 200;
  const DraftOptions options;
  DraftCosts costs{Network{}};
  costs.token = 0.07F;
  std::mt19937 random(3);
  int drafts = 0;
  for (int reply = 0; reply < kReplies; ++reply) {
    Drafter drafter(options, costs);
    for (std::vector<Token> text; text.size() < kTokens;) {
      text.push_back(static_cast<Token>(random() % 16));
      drafts += drafter.propose(text, DraftOptions::kMaxTokens, 0).size();
    }
  }
  EXPECT_LT(drafts, kReplies * kTokens / 20);
}

}  // namespace
}  // namespace khipu
