#include "engine/context.h"

#include <gtest/gtest.h>

#include <numeric>

#include "engine/testing.h"
#include "models/identity.h"

namespace khipu {
namespace {

class EachKind : public testing::TestWithParam<std::string> {
 protected:
  std::mt19937 random_{4};
  const Model model_ = fixture_model(GetParam(), {.key_type = TensorType::kF32, .value_type = TensorType::kF32});
  const ContextOptions options_{.context_length = kTestContextLength, .threads = 2};
  Context context_{model_.network(), options_};
  const std::vector<Token> tokens_ = random_tokens(random_, context_, context_.options().context_length);
};

TEST_P(EachKind, IsSizedWithoutAllocatingToWithinTwoPercent) {
  const ContextSize foretold = Context::measure(model_.network(), options_);
  Sequence sequence = started_sequence(context_, tokens_);
  size_t most = 0;
  for (const Token& token : tokens_) {
    last_logits(context_, {&sequence, {&token, 1}, Feed::Logits::kNone});
    most = std::max(most, context_.used().rows);
  }
  EXPECT_NEAR(static_cast<double>(foretold.rows) / static_cast<double>(most), 1, 0.02);
  EXPECT_EQ(foretold.scratch, context_.used().scratch);
}

// This needs no knowledge of which channels hold positions, so it checks how the plan was read for them.
TEST_P(EachKind, AShiftedTextGoesOnAsIfItHadBeenReadThere) {
  // Queries that are scaled by their position have left their mark on the later layers' rows.
  const auto scales = [](const Node& node) { return op_if<ScaleByPosition>(node.op) != nullptr; };
  if (std::ranges::any_of(model_.network().main().nodes, scales)) return;
  int distance = 50;
  for (const Table& table : model_.network().memory.tables) {
    if (table.retention.kind == Window::Kind::kChunked) distance = table.retention.size;
  }
  const std::span<const Token> text = std::span(tokens_).first(40);
  std::vector<int> positions(text.size());
  std::iota(positions.begin(), positions.end(), distance);
  Sequence shifted = started_sequence(context_, text);
  Sequence read_there = shifted;
  last_logits(context_, {&shifted, text});
  const auto read_later = [&] {
    last_logits(context_, {.sequence = &read_there, .tokens = text, .positions = positions});
  };
  if (model_.network().memory.has_strides()) {
    EXPECT_THROW(read_later(), Error);
  } else {
    read_later();
  }
  const auto shift = [&] { shifted.reposition(0, 40, [&](int position) { return position + distance; }); };
  if (!model_.network().memory.can_shift) {
    EXPECT_THROW(shift(), Error);
    return;
  }
  shift();
  const std::vector<float> expected = probe(context_, read_there);
  const std::vector<float> found = probe(context_, shifted);
  for (size_t token = 0; token < expected.size(); ++token) ASSERT_NEAR(found[token], expected[token], 2e-3);
}

INSTANTIATE_TEST_SUITE_P(Context, EachKind, testing::ValuesIn(decoder_fixtures()),
                         [](const auto& named) { return test_name(named.param); });

StateIdentity identity_of(const std::string& name, const ModelOptions& options) {
  return state_identity(fixture_model(name, options), options);
}

TEST(StateIdentity, FollowsWhatRowsDependOnAndNothingElse) {
  const StateIdentity usual = identity_of("llama", {});
  EXPECT_NE(identity_of("qwen2", {}).model, usual.model);
  EXPECT_EQ(identity_of("llama", {.context_length = 77}).settings, usual.settings);
  for (const ModelOptions& other : {ModelOptions{.key_type = TensorType::kBF16},
                                    {.value_type = TensorType::kBF16},
                                    {.rope = {.frequency_base = 123}},
                                    {.overrides = {"llama.rope.freq_base=float:123"}}}) {
    EXPECT_EQ(identity_of("llama", other).model, usual.model);
    EXPECT_NE(identity_of("llama", other).settings, usual.settings);
  }
  // The length picks LongRoPE's factors.
  EXPECT_NE(identity_of("phi3", {.context_length = 2}).settings, identity_of("phi3", {}).settings);
}

}  // namespace
}  // namespace khipu
