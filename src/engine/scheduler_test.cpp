#include <gtest/gtest.h>

#include <random>

#include "engine/simulation_testing.h"

namespace khipu {
namespace {

using Ending = Job::Ending;

MemoryLayout layout_named(const std::string& name) {
  if (name == "Full") return plain_layout({Window{}});
  if (name == "Window") return plain_layout({Window{}, Window::sliding(70), {Window::Kind::kChunked, 96}});
  MemoryLayout layout = name == "Hybrid" ? plain_layout({Window{}}) : plain_layout({});
  layout.state_bytes = 2048;
  return layout;
}

// Pages and states that outweigh the tree's nodes, as a real model's do.
MemoryLayout widened(MemoryLayout layout, size_t factor) {
  for (Table& table : layout.tables) table.page_bytes *= factor;
  layout.state_bytes *= factor;
  return layout;
}

class EveryKind : public testing::TestWithParam<std::string> {
 protected:
  const MemoryLayout layout = layout_named(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Scheduler, EveryKind, testing::Values("Full", "Window", "Hybrid", "Recurrent"),
                         [](const auto& kind) { return kind.param; });

// Every live page is held by the tree or by a running job, and no others are.
void audit(const Simulation& world) {
  std::set<const std::byte*> blocks = world.cache.tree().audit();
  for (const Sequence* sequence : world.scheduler.sequences()) {
    for (const std::byte* block : sequence->held()) blocks.insert(block);
  }
  const PagePool::Audit pools = world.memory.audit();
  ASSERT_EQ(pools.live_pages, blocks.size());
  ASSERT_EQ(pools.live_pages + pools.free_pages, pools.pool_pages);
  ASSERT_LE(world.memory.live_bytes(), world.cache.limit());
}

// 25,000 for each of the four kinds.
TEST_P(EveryKind, RequestsWithCancelsUnderATightLimitAllEndRightly) {
  constexpr int kRequests = 25'000;
  constexpr int kLongestWait = 2000;  // steps; a request takes about 10, and there are 16 at a time
  const MemoryLayout wide = widened(layout, 16);
  Simulation world(wide, {.bytes = 3 * sequence_bytes(wide, {}, 330)},
                   {.step_tokens = 96,
                    .max_running = 8,
                    .prompt_tokens_beside_streams = 64,
                    .grid = 128,
                    .step_drafts = 8,
                    .step_outputs = 14});
  std::mt19937 random(5);
  std::vector<std::vector<Token>> texts(12, text(0, 1));
  std::vector<std::pair<std::shared_ptr<PlainJob>, int>> open;
  int added = 0, pauses = 0, reused = 0, cancels = 0, accepted = 0;
  for (int step = 0; added < kRequests || !open.empty(); ++step) {
    for (; open.size() < 16 && added < kRequests; ++added) {
      std::vector<Token> prompt = texts[random() % texts.size()];
      if (prompt.size() > 200 || random() % 3 == 0) prompt.resize(random() % std::min<size_t>(prompt.size(), 200));
      const int boundary = static_cast<int>(prompt.size());
      prompt = text(static_cast<Token>(random() % 4), 1 + static_cast<int>(random() % 60), prompt);
      const int reply = static_cast<int>(random() % 8 == 0 ? 70 : random() % 5);
      open.emplace_back(world.add(prompt, reply, {boundary}), step);
      open.back().first->owner = random() % 8 == 0 ? 1 : 0;
    }
    if (random() % 12 == 0) open[random() % open.size()].first->is_cancelled = true;
    open[random() % open.size()].first->is_stalled = random() % 32 == 0;
    world.scheduler.step();
    ASSERT_NO_FATAL_FAILURE(audit(world)) << "step " << step;
    std::erase_if(open, [&](const auto& item) {
      const PlainJob& job = *item.first;
      EXPECT_LT(step - item.second, kLongestWait);
      if (!job.ending) return false;
      EXPECT_FALSE(job.wrong);
      EXPECT_EQ(job.ending, job.is_cancelled ? Ending::kCancelled : Ending::kFinished);
      texts[random() % texts.size()] = job.tokens;
      pauses += job.pauses;
      accepted += job.accepted;
      reused += job.match && job.match->resumable > 0 ? 1 : 0;
      cancels += job.is_cancelled ? 1 : 0;
      return true;
    });
    ASSERT_FALSE(HasFailure()) << "step " << step;
  }
  // The load must be such that each of these is common.
  EXPECT_GT(pauses, 200);
  EXPECT_GT(reused, 200);
  EXPECT_GT(cancels, 200);
  EXPECT_GT(accepted, 200);
}

TEST_P(EveryKind, AnOpeningThatRequestsShareIsReadOnce) {
  Simulation world(layout, {.bytes = kMiB});
  std::vector<std::shared_ptr<PlainJob>> jobs;
  for (Token name = 1; name <= 4; ++name) jobs.push_back(world.add(text(name, 30, text(0, 1500)), 3));
  world.finish();
  int computed = 0;
  for (const auto& job : jobs) computed += job->computed;
  EXPECT_EQ(computed, 1500 + 4 * 30);
}

TEST_P(EveryKind, AShortRequestOvertakesALongOneWhichStillAdvances) {
  Simulation world(layout, {.bytes = 4 * kMiB});
  const auto slow = world.add(text(0, 20'000), 1);
  for (Token name = 1; name < 20; ++name) {
    const int before = slow->computed;
    const auto quick = world.add(text(name, 500), 1);
    while (!quick->ending) world.step();
    EXPECT_GT(slow->computed, before);
    EXPECT_LE(slow->computed, before + 1024);
  }
}

TEST_P(EveryKind, AStreamGetsATokenInEveryStepBesideAShortChunk) {
  Simulation world(layout, {.bytes = kMiB});
  const auto stream = world.add(text(0, 1), 100);
  world.step();
  const auto reader = world.add(text(1, 5000), 1);
  for (int step = 1; step <= 8; ++step) world.step();
  EXPECT_EQ(stream->tokens.size(), 1 + 9);
  EXPECT_EQ(reader->computed, 8 * 128);
}

TEST_P(EveryKind, ARetryGoesOnFromWhereItWasCancelled) {
  Simulation world(layout, {.bytes = kMiB});
  const auto first = world.add(text(0, 3000), 1);
  for (int step = 0; step < 3; ++step) world.step();
  first->is_cancelled = true;
  EXPECT_EQ(world.run(text(0, 3000), 1)->computed, 3000 - 3 * 512);
  EXPECT_EQ(first->computed, 3 * 512);
}

TEST_P(EveryKind, AChangeResumesAtItsBoundaryOrWithinTheGrid) {
  Simulation world(layout, {.bytes = kMiB});
  const std::vector<Token> whole = text(0, 4000);
  world.run(whole, 1, {300});
  const auto reused_up_to = [&](int same) {
    return world.run(text(1, 5, {whole.begin(), whole.begin() + same}), 1)->match.value().resumable;
  };
  EXPECT_EQ(reused_up_to(300), 300);
  EXPECT_GT(reused_up_to(3000), 3000 - 1024);
  EXPECT_EQ(world.run(text(2, 5, {whole.begin(), whole.begin() + 3000}), 1)->computed, 5) << "the fork was seen";
}

TEST_P(EveryKind, OwnersShareNothing) {
  Simulation world(layout, {.bytes = kMiB});
  world.run(text(0, 200), 1);
  const auto other = world.add(text(0, 200), 1);
  other->owner = 7;
  world.finish();
  EXPECT_EQ(other->match.value().known, 0);
}

TEST(Scheduler, RepliesThatOutgrowTheMemoryTogetherTakeTurns) {
  Simulation world(widened(plain_layout({Window{}}), 128), {.bytes = 768 * kKiB});
  std::vector<std::shared_ptr<PlainJob>> jobs(3);
  for (Token name = 0; name < 3; ++name) jobs[name] = world.add(text(name, 10), 400);
  world.finish();
  for (const auto& job : jobs) EXPECT_TRUE(job->tokens.size() == 410 && !job->wrong);
  EXPECT_EQ(jobs[0]->pauses, 0);
  EXPECT_GT(jobs[2]->pauses, 0);
}

TEST(Scheduler, AReplyThatOutgrowsTheMemoryAloneEnds) {
  Simulation world(widened(plain_layout({Window{}}), 128), {.bytes = 768 * kKiB});
  const auto job = world.run(text(0, 10), 100'000);
  EXPECT_EQ(job->ending, Ending::kNoRoom);
  EXPECT_EQ(job->tokens.size(), 11 * kPageRows + 1);
}

TEST(Eviction, TheLeastRecentlyUsedTextGoesFirstAndIsRemembered) {
  Simulation world(plain_layout({Window{}}), {.bytes = 400 * kKiB});
  for (const Token name : {0, 1, 2, 0, 3}) world.run(text(name, 6000), 0);
  const auto match = [&](Token name) { return world.cache.tree().match(0, text(name, 6000), 6000); };
  for (const Token name : {0, 2, 3}) EXPECT_EQ(match(name).resumable, 6000);
  EXPECT_LT(match(1).resumable, 3000);
  EXPECT_GT(match(1).known, match(1).held);
}

TEST(Eviction, PointsAreThinnedEvenlyAndTheEndsStay) {
  MemoryLayout layout = plain_layout({Window{}});
  layout.state_bytes = 64 * kKiB;
  Simulation world(layout, {.bytes = 1536 * kKiB});
  std::vector<int> boundaries;
  for (int boundary = 100; boundary < 8000; boundary += 100) boundaries.push_back(boundary);
  const std::vector<Token> whole = text(0, 8000);
  world.run(whole, 0, boundaries);
  for (int length = 1; length <= 8000; length += 37) {
    EXPECT_GT(world.cache.tree().match(0, whole, length).resumable, length - 1600) << length;
  }
  EXPECT_EQ(world.cache.tree().match(0, whole, 8000).resumable, 8000);
}

TEST(Scheduler, AStateThatAFailedStepHasTouchedIsNotCached) {
  const MemoryLayout layout = layout_named("Hybrid");
  Simulation world(layout, {.bytes = 64 * kMiB});
  const auto failed = world.add(text(0, 70), 20);
  while (failed->tokens.size() < 75) world.step();
  store_unaligned(world.scheduler.sequences()[0]->state().get(), Token{12345});
  world.scheduler.end_all(Ending::kFailed);
  const auto again = world.run(failed->tokens, 3);
  EXPECT_FALSE(again->wrong);
  EXPECT_GE(again->match->resumable, 69);
}

}  // namespace
}  // namespace khipu
