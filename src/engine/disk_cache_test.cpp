#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <random>

#include "engine/simulation_testing.h"
#include "engine/testing.h"
#include "memory/digest.h"
#include "models/identity.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;

class DiskCache : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(home); }

  std::unique_ptr<Simulation> start(const MemoryLayout& layout, DiskLimits limits = {}, size_t bytes = kMiB,
                                    uint64_t model = 1) const {
    return std::make_unique<Simulation>(layout, CacheOptions{bytes, DiskOptions{folder, limits, {model}}});
  }

  // Runs the texts, flushes, and stops.
  void store(const MemoryLayout& layout, const std::vector<std::vector<Token>>& texts, DiskLimits limits = {}) const {
    const auto world = start(layout, limits);
    for (const std::vector<Token>& tokens : texts) {
      world->run(tokens, 0, {150});
      world->flush();
    }
  }

  int resumed(const MemoryLayout& layout, const std::vector<Token>& tokens, DiskLimits limits = {}) const {
    const auto job = start(layout, limits)->run(text(9, 1, tokens), 3);
    EXPECT_FALSE(job->wrong);
    return job->match.value().resumable;
  }

  DiskIndex::Totals totals() const { return DiskFolder(folder, {}).index().totals(DiskFolder::now()); }

  const fs::path home = fs::temp_directory_path() / fmt::format("khipu-disk-test-{}", getpid());
  const fs::path folder = home / "prompts";
  const MemoryLayout full = plain_layout({Window{}});
  const MemoryLayout mixed_layout = plain_layout({Window{}, Window::sliding(70)}, /*with_state=*/true);
};

TEST_F(DiskCache, EveryLayoutResumesAtItsEndAndAtABoundary) {
  for (const MemoryLayout& layout :
       {full, mixed_layout, plain_layout({}, true), plain_layout({Window::sliding(100)})}) {
    fs::remove_all(home);
    const std::vector<Token> whole = text(0, 333);
    store(layout, {whole});
    EXPECT_EQ(resumed(layout, whole), 333);
    EXPECT_EQ(resumed(layout, {whole.begin(), whole.begin() + 170}), layout.forgets() ? 150 : 170);
  }
}

TEST_F(DiskCache, AnotherModelFindsNothing) {
  store(full, {text(0, 200)});
  EXPECT_EQ(start(full, {}, kMiB, /*model=*/2)->run(text(0, 200), 1)->match.value().known, 0);
}

TEST_F(DiskCache, RowsAreWrittenOnceHoweverATextGrowsOrForks) {
  const auto world = start(full);
  for (int length = 50; length <= 6400; length += 50) world->run(text(0, length), 0);
  world->run(text(1, 640, text(0, 3200)), 0);
  world->flush();
  EXPECT_EQ(world->cache.usage().disk_written_bytes, (6400 + 640) * sizeof(PlainRow));
}

TEST_F(DiskCache, TheCapEvictsTheOldestAndATextThatCannotFitKeepsItsStart) {
  constexpr DiskLimits kCap{.bytes = 128 * kKiB};  // 25 pages, at 5 KiB each
  store(full, {text(0, 640), text(1, 640), text(2, 640)}, kCap);
  EXPECT_LE(totals().bytes, kCap.bytes);
  EXPECT_EQ(resumed(full, text(2, 640), kCap), 640);
  EXPECT_EQ(resumed(full, text(1, 640), kCap), 640);
  EXPECT_EQ(resumed(full, text(0, 640), {.bytes_per_day = 0}), 320);
  store(full, {text(3, 6400)}, kCap);
  EXPECT_EQ(resumed(full, text(3, 6400), kCap), 25 * 64);
}

TEST_F(DiskCache, AFileThatCannotBeMadeIsReportedWithTheSystemsReason) {
  DiskFolder entries(folder, {});
  fs::create_directory(folder / "1.entry");
  const std::vector<Token> tokens = {1};
  const auto add = [&] {
    entries.add(
        {.tokens = tokens}, 1, 0, [](const Transfer& /*transfer*/) {}, 0);
  };
  EXPECT_THAT([&] { entries.index().write(add); }, testing::ThrowsMessage<Error>(testing::HasSubstr("Is a directory")));
}

TEST_F(DiskCache, AnEntryThatCannotFitEvictsNothing) {
  store(full, {text(0, 640)});
  MemoryLayout heavy = plain_layout({});
  heavy.state_bytes = 200 * kKiB;
  const auto world = start(heavy, {.bytes = 128 * kKiB}, kMiB, /*model=*/2);
  world->run(text(1, 100), 0);
  world->flush();
  EXPECT_EQ(resumed(full, text(0, 640)), 640);
}

TEST_F(DiskCache, WritingStopsAtTheDaysLimitAndOldEntriesExpire) {
  store(full, {text(0, 6400)}, {.bytes_per_day = 52 * kKiB});
  EXPECT_EQ(resumed(full, text(0, 6400), {.bytes_per_day = 0}), 640);
  EXPECT_EQ(resumed(full, text(0, 6400), {.bytes_per_day = 0, .days = 0}), 0);
  EXPECT_EQ(totals().entries, 0);
}

TEST_F(DiskCache, AnyOneDamagedOrSwappedFileCostsOnlyAMiss) {
  for (size_t victim = 0, files = 1; victim < files; ++victim) {
    fs::remove_all(home);
    store(mixed_layout, {text(0, 200)});
    std::set<fs::path> entries(fs::directory_iterator(folder), {});
    entries.erase(folder / "index.sqlite");
    files = entries.size();
    const fs::path path = *std::next(entries.begin(), static_cast<ptrdiff_t>(victim));
    if (victim > 0 && victim % 2 == 0) {
      fs::copy_file(*entries.begin(), path, fs::copy_options::overwrite_existing);
    } else {
      std::fstream(path, std::ios::in | std::ios::out).put('\x7f');
    }
    resumed(mixed_layout, text(0, 200));
  }
}

TEST_F(DiskCache, WhatIsEvictedFromMemoryComesBackFromTheDisk) {
  for (const MemoryLayout& layout : {full, mixed_layout}) {
    fs::remove_all(home);
    const auto world = start(layout, {}, 24 * kKiB);
    std::mt19937 random(3);
    std::vector<std::vector<Token>> chats(12);
    for (int round = 0; round < 8; ++round) {
      std::vector<std::shared_ptr<PlainJob>> jobs(chats.size());
      for (Token name = 0; name < 12; ++name) {
        jobs[name] = world->add(text(name, 1 + static_cast<int>(random() % 50), chats[name]), 4);
      }
      world->finish();
      for (Token name = 0; name < 12; ++name) {
        ASSERT_FALSE(jobs[name]->wrong);
        ASSERT_GE(jobs[name]->match.value().resumable, std::ssize(chats[name]) - 1);
        chats[name] = jobs[name]->tokens;
      }
    }
    EXPECT_GT(world->cache.usage().disk_read_tokens, 1000);
  }
}

TEST_F(DiskCache, ForgettingDropsOnlyWhatNoOtherTextShares) {
  const auto world = start(mixed_layout);
  const std::vector<Token> kept = text(1, 100, text(0, 150)), dropped = text(2, 100, text(0, 150));
  for (const auto& tokens : {kept, dropped}) world->run(tokens, 0, {150});
  world->flush();
  world->cache.forget(0, dropped, [] {});
  world->flush();
  EXPECT_EQ(world->cache.tree().match(0, dropped, 250).known, 150);
  EXPECT_EQ(start(mixed_layout)->run(dropped, 0)->match.value().known, 150);
  EXPECT_EQ(resumed(mixed_layout, kept), 250);
}

// The digests are our own output: they guard a promise, and say nothing of what is right.
TEST(ArithmeticVersion, ChangesWithTheBitsOfPagesAndStates) {
  Digester digester;
  for (const char* name :
       {"llama", "gemma3", "gpt-oss", "deepseek2", "mamba", "granitehybrid", "qwen35", "kimi-linear", "lfm2"}) {
    for (const TensorType type : {TensorType::kF16, TensorType::kQ8_0}) {
      if (type == TensorType::kQ8_0 && std::string_view(name) != "llama") continue;
      const Model model = fixture_model(name, {.key_type = type, .value_type = type});
      Context context(model.network(), {.context_length = kPageRows, .threads = 1});
      Sequence sequence = context.new_sequence();
      last_logits(context, {&sequence, text(0, kPageRows)});
      const MemoryLayout& layout = context.memory().layout();
      for (int table = kFirstSequenceTable; table < context.memory().tables(); ++table) {
        digester.add({sequence.pages(table)[0].get(), layout.tables[table].page_bytes});
      }
      digester.add({sequence.state().get(), layout.state_bytes});
    }
  }
  const std::map<uint64_t, uint64_t> known = {{1, 14871296857935357954U}, {2, 9742592698833410526U}};
  EXPECT_EQ(digester.digest(), known.at(kArithmeticVersion)) << "raise kArithmeticVersion, and add its digest here";
}

}  // namespace
}  // namespace khipu
