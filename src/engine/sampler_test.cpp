#include "engine/sampler.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "engine/sampler_stages.h"
#include "formats/metadata.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;
using Tokens = std::vector<Token>;
using Row = std::vector<float>;

const Tokenizer& letters() {
  static const Tokenizer tokenizer = [] {
    Metadata metadata;
    metadata.set("tokenizer.ggml.model", "llama");
    metadata.set("tokenizer.ggml.tokens", std::vector<std::string>{"a", "b", "c", "d", "e:", "</s>"});
    metadata.set("tokenizer.ggml.token_type", std::vector<int32_t>{1, 1, 1, 1, 1, 3});
    metadata.set("tokenizer.ggml.scores", Row(6));
    metadata.set("tokenizer.ggml.add_space_prefix", false);
    for (const char* role : {"bos", "eos", "unknown"})
      metadata.set(fmt::format("tokenizer.ggml.{}_token_id", role), 5U);
    return Tokenizer(metadata);
  }();
  return tokenizer;
}

Row logs_of(Row probabilities) {
  for (float& value : probabilities) value = std::log(value);
  return probabilities;
}

const Row kRow = logs_of({0.1F, 0.4F, 0.2F, 0.3F});

template <class Stage>
std::vector<Candidate> after(const Row& row, const Stage& stage) {
  Candidates candidates;
  candidates.reset(row);
  stage(candidates);
  return candidates.list();
}

Tokens kept(const Row& row, void (*stage)(Candidates&, float), float setting) {
  Tokens tokens;
  for (const Candidate& candidate : after(row, [&](Candidates& all) { stage(all, setting); })) {
    tokens.push_back(candidate.token);
  }
  return tokens;
}

Row logits(const std::vector<Candidate>& list) {
  Row row;
  for (const Candidate& candidate : list) row.push_back(candidate.logit);
  return row;
}

Tokens draws(SamplingOptions options, const Row& row, size_t count) {
  options.seed = 42;
  Sampler sampler(std::move(options), letters());
  Tokens tokens;
  while (tokens.size() < count) tokens.push_back(sampler.sample(row, tokens).value_or(-1));
  return tokens;
}

TEST(Candidates, TopKEqualsAFullSortWithTiesChangesAndNaN) {
  std::mt19937 random(1);
  for (const size_t count : {1, 40, 3000}) {
    Row row(2021);
    for (float& logit : row) logit = random() % 9 == 0 ? NAN : static_cast<float>(random() % 300);
    const std::map<Token, float> changes = {{0, 500}, {31, 200}, {32, -INFINITY}, {2020, 250}};
    Candidates candidates;
    candidates.reset(row);
    candidates.adjust(changes, std::plus<>());
    candidates.keep_best(count);

    for (const auto& [token, amount] : changes) row[token] += amount;
    Tokens wanted(row.size());
    std::iota(wanted.begin(), wanted.end(), 0);
    std::erase_if(wanted, [&](Token token) { return !std::isfinite(row[token]); });
    std::stable_sort(wanted.begin(), wanted.end(), [&](Token one, Token other) { return row[one] > row[other]; });
    wanted.resize(std::min(count, wanted.size()));
    Tokens found;
    for (const Candidate& candidate : candidates.list()) found.push_back(candidate.token);
    EXPECT_EQ(found, wanted);
    EXPECT_LE(candidates.list().capacity(), 4 * count);
  }
}

TEST(Stages, TopPKeepsTheTokenThatReachesTheMass) {
  EXPECT_THAT(kept(kRow, keep_top_p, 0), ElementsAre(1));
  EXPECT_THAT(kept(kRow, keep_top_p, 0.69F), ElementsAre(1, 3));
  EXPECT_THAT(kept(kRow, keep_top_p, 0.71F), ElementsAre(1, 3, 2));
  Row rising(1000);  // 400 tokens are more than the first partial sort covers
  for (size_t token = 0; token < rising.size(); ++token) rising[token] = 1e-6F * static_cast<float>(token);
  const Tokens many = kept(rising, keep_top_p, 0.4F);
  EXPECT_EQ(many.size(), 400);
  EXPECT_EQ(many.back(), 600);
}

TEST(Stages, MinPIsRelativeToTheBest) {
  EXPECT_THAT(kept(kRow, keep_min_p, 0.49F), ElementsAre(1, 2, 3));
  EXPECT_THAT(kept(kRow, keep_min_p, 0.51F), ElementsAre(1, 3));
}

// The entropy is 1.28 nats, and the surprises are 2.30, 0.92, 1.61 and 1.20.
TEST(Stages, TypicalStartsFromTheSurpriseNearestTheEntropy) {
  EXPECT_THAT(kept(kRow, keep_typical, 0.45F), ElementsAre(3, 2));
}

// The deviation of 0, 2, 4, 6 is 2.236.
TEST(Stages, TopNSigmaIgnoresBannedTokens) {
  EXPECT_THAT(kept({0, 2, 4, 6, -INFINITY}, keep_top_n_sigma, 1.78F), ElementsAre(2, 3));
  EXPECT_THAT(kept({0, 2, 4, 6, -INFINITY}, keep_top_n_sigma, 1.8F), ElementsAre(1, 2, 3));
}

TEST(Stages, XtcKeepsTheLeastOfTheTopChoices) {
  EXPECT_THAT(kept(kRow, exclude_top_choices, 0.15F), ElementsAre(2, 0));
  EXPECT_THAT(kept(kRow, exclude_top_choices, 0.35F), ElementsAre(1, 3, 2, 0));
}

// 0.5 + (1.27985 / ln 4) ^ 2.
TEST(Stages, DynamicTemperatureFollowsTheEntropy) {
  after(kRow, [](Candidates& all) { EXPECT_NEAR(dynamic_temperature(all, 1, 0.5F, 2), 1.35233, 1e-4); });
}

// With exponent 2, the paper's formula gives sqrt(2^bits / (1 - 1/1000)).
TEST(Stages, MirostatOneFitsAZipfLaw) {
  Row row;
  for (int rank = 1; rank <= 1000; ++rank) row.push_back(-2 * std::log(static_cast<float>(rank)));
  EXPECT_EQ(after(row, [](Candidates& all) { keep_by_zipf_law(all, 9, 1000); }).size(), 22);
}

TEST(Repetition, PenaltiesCountOnlyTheWindow) {
  const SamplingOptions options{
      .repeat_last_n = 3, .repeat_penalty = 2, .presence_penalty = 1, .frequency_penalty = 0.25F};
  const auto penalise = [&](Candidates& all) { penalise_repeats(all, Tokens{2, 0, 1, 0}, options); };
  EXPECT_THAT(logits(after({4, -4, 4, 4}, penalise)), ElementsAre(0.5, -9.25, 4, 4));
}

TEST(Repetition, DryGrowsWithTheRepeatAndStopsAtBreakers) {
  const auto penalties = [](const Tokens& history, std::vector<std::string> breakers = {":"}) {
    const SamplingOptions options{.dry_multiplier = 1, .dry_base = 3, .dry_sequence_breakers = std::move(breakers)};
    return logits(after(Row(5), [&](Candidates& all) { DryPenalty(options, letters()).apply(all, history, options); }));
  };
  EXPECT_THAT(penalties({0, 1, 2, 3, 0, 1, 2}), Pointwise(FloatNear(1e-6), Row{0, 0, 0, -3, 0}));
  EXPECT_THAT(penalties({0, 0, 0, 0, 0}), ElementsAre(-9, 0, 0, 0, 0));
  EXPECT_THAT(penalties({0, 4, 1, 2, 3, 0, 4, 1, 2}), ElementsAre(0, 0, 0, -1, 0));
  EXPECT_THAT(penalties({0, 1, 4, 0, 1}), ElementsAre(0, 0, 0, 0, 0));
  EXPECT_THAT(penalties({0, 1, 2, 3, 0, 1, 2}, {"ab"}), ElementsAre(0, 0, 0, 0, 0));
}

TEST(Sampler, DrawsAsTheStandardLibraryDoes) {
  std::mt19937 random(42);
  Tokens wanted;
  while (wanted.size() < 200) {
    // Temperature 0.5 squares the probabilities: 16, 9, 4 and 1 in 30.
    const double point = 30 * std::uniform_real_distribution<double>()(random);
    wanted.push_back(point < 16 ? 1 : point < 25 ? 3 : point < 29 ? 2 : 0);
  }
  EXPECT_EQ(draws({.temperature = 0.5F}, kRow, 200), wanted);
}

TEST(Sampler, StagesRunInTheGivenOrder) {
  EXPECT_THAT(draws({.top_p = 0.5F, .temperature = 0.5F}, kRow, 50), testing::Contains(3));
  EXPECT_THAT(draws({.stages = parse_stage_names("Temp;top-p"), .top_p = 0.5F, .temperature = 0.5F}, kRow, 50),
              testing::Each(1));
  EXPECT_THROW(parse_stage_names("top_q"), Error);
}

// The limit starts at 1.5 bits, which admits only 0.4, and rises by 0.075 a step: past 0.3's 1.74 after four.
TEST(Sampler, MirostatTwoWidensWhileItIsTooSure) {
  const Tokens tokens = draws({.temperature = 1, .mirostat = 2, .mirostat_tau = 0.75F}, kRow, 5);
  EXPECT_THAT(tokens, ElementsAre(1, 1, 1, 1, 3));  // the first random number of seed 42 is 0.797
}

TEST(Sampler, BiasAndIgnoredEndComeFirstAndPaddingIsNoToken) {
  const Row row = {0, 1, 2, 0, 0, 8, 9};
  EXPECT_THAT(draws({.temperature = 0}, row, 1), ElementsAre(5));
  EXPECT_THAT(draws({.ignore_eos = true, .top_k = 1}, row, 1), ElementsAre(2));
  EXPECT_THAT(draws({.logit_bias = {{1, 4}, {1, 4}}, .top_k = 1}, row, 1), ElementsAre(1));
  EXPECT_THROW(draws({.logit_bias = {{6, 1}}}, row, 1), Error);
}

TEST(Sampler, EveryStageSurvivesLogitsThatAreNoNumbers) {
  for (const int mirostat : {0, 1, 2}) {
    const SamplingOptions options{.repeat_penalty = 1.1F,
                                  .dry_multiplier = 1,
                                  .top_n_sigma = 1,
                                  .top_k = 0,
                                  .typical_p = 0.9F,
                                  .xtc_probability = 1,
                                  .temperature = 1e-30F,
                                  .dynatemp_range = 0.1F,
                                  .mirostat = mirostat};
    EXPECT_THAT(draws(options, {NAN, 1, INFINITY, -INFINITY, 2}, 5), testing::Each(2));
    EXPECT_THAT(draws(options, {NAN, -INFINITY}, 1), ElementsAre(-1));
  }
}

TEST(SamplingOptions, TheFileChangesDefaultsUnlessItsValueIsBad) {
  Metadata metadata;
  metadata.set("general.sampling.temp", 0.25F);
  metadata.set("general.sampling.top_k", 7);
  metadata.set("general.sampling.min_p", NAN);
  metadata.set("general.sampling.sequence", "min_p;penalties");
  const SamplingOptions options = model_sampling_defaults(metadata);
  EXPECT_EQ(options.temperature, 0.25F);
  EXPECT_EQ(options.top_k, 7);
  EXPECT_EQ(options.min_p, 0.05F);
  EXPECT_THAT(options.stages, ElementsAre(SamplerStage::kMinP, SamplerStage::kPenalties));
}

}  // namespace
}  // namespace khipu
