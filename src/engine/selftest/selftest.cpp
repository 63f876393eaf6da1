#include "engine/selftest/selftest.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "compute/cuda/tasks/probes.h"
#include "compute/placement.h"
#include "engine/context.h"
#include "engine/selftest/sketch.h"
#include "engine/selftest/watched_gpu.h"

namespace khipu {
namespace {

// One wrong value hardly moves a root mean square.
constexpr double kWorstOverTypical = 30;

// A case's three sequences, and their results row after row.
class Reading {
 public:
  Reading(const Network& network, int tokens)
      : context_(network, {.context_length = tokens + kDrafts,
                           .step_tokens = 2 * tokens + 2 * kDrafts,
                           .threads = 1,
                           .repack = false,
                           .step_drafts = kDrafts}),
        width_(context_.vocabulary_size()) {
    for (const int length : {tokens, tokens / 3, 1}) {
      std::vector<Token>& text = texts_.emplace_back(length);
      std::iota(text.rbegin(), text.rend(), tokens - length);
      starts_.push_back(results_.size());
      results_.resize(results_.size() + length * width_, NAN);
      sequences_.push_back(context_.new_sequence());
    }
  }

  // The sequences share each step, and each gives it as many tokens as the next of `sizes` says.
  std::vector<float> in_chunks(const std::vector<size_t>& sizes) {
    for (size_t step = 0; !rest_of(0).empty(); ++step) {
      std::vector<Feed> feeds;
      for (size_t index = 0; index < texts_.size() && !rest_of(index).empty(); ++index) {
        feeds.push_back({&sequences_[index],
                         rest_of(index).first(std::min(sizes[step % sizes.size()], rest_of(index).size())),
                         Feed::Logits::kAll});
      }
      read(feeds, 0);
    }
    return results_;
  }

  // One sequence after another. Each step ends in drafts, of which the first is right.
  std::vector<float> with_drafts() {
    for (size_t index = 0; index < texts_.size(); ++index) {
      while (!rest_of(index).empty()) {
        const std::span<const Token> right = rest_of(index).first(std::min<size_t>(3, rest_of(index).size()));
        std::vector<Token> tokens(right.begin(), right.end());
        const int kept = tokens.size() > 1 ? 1 : 0;
        tokens.resize(tokens.size() + kDrafts - 1);
        read({{.sequence = &sequences_[index],
               .tokens = tokens,
               .logits = Feed::Logits::kAll,
               .drafts = kept + kDrafts - 1}},
             kept);
      }
    }
    return results_;
  }

 private:
  static constexpr int kDrafts = 3;

  std::span<const Token> rest_of(size_t index) const {
    return std::span(texts_[index]).subspan(sequences_[index].length());
  }

  void read(const std::vector<Feed>& feeds, int kept) {
    std::vector<size_t> places;
    for (const Feed& feed : feeds)
      places.push_back(starts_[feed.sequence - sequences_.data()] + feed.sequence->length() * width_);
    const auto note = [&](const LogitsRow& row) {
      if (row.token + feeds[row.feed].drafts >= feeds[row.feed].tokens.size() + kept) return;
      std::ranges::copy(row.values, &results_[places[row.feed] + row.token * width_]);
    };
    context_.decode(feeds, note, {}, {.kept_drafts = [kept](size_t /*feed*/) { return kept; }});
  }

  Context context_;
  size_t width_;
  std::vector<std::vector<Token>> texts_;
  std::vector<Sequence> sequences_;
  std::vector<size_t> starts_;
  std::vector<float> results_;
};

Network on_gpu(Network network, GpuShare share, cuda::Gpu& gpu) {
  constexpr int kHome = 1;
  share.gpu = &gpu;
  network.gpus = {share};
  return place(std::move(network), {{kHome}, [](const Matrix&) { return 0; }, [](const Matrix&) { return kHome; }});
}

void compare(const std::vector<float>& expected, const std::vector<float>& found, CaseResult& result) {
  double squares = 0, error_squares = 0, worst = 0;
  for (size_t at = 0; at < expected.size(); ++at) {
    const double error = found[at] - expected[at];
    squares += double{expected[at]} * expected[at];
    error_squares += error * error;
    worst = std::max(worst, std::abs(error));
  }
  result.error = std::sqrt(error_squares / squares);
  const bool is_close = result.error <= result.tolerance &&
                        worst <= kWorstOverTypical * result.tolerance * std::sqrt(squares / expected.size());
  if (!is_close) result.failure = "it differs from the CPU";
}

CaseResult run_case(const SketchCase& wanted, const GpuShare& share, std::set<std::string>& launched) {
  CaseResult result{.name = wanted.name, .tolerance = wanted.tolerance};
  Sketch reference(/*is_reference=*/true, wanted.tokens), sketch(/*is_reference=*/false, wanted.tokens);
  const std::vector<size_t> whole = {SIZE_MAX};
  const std::vector<float> expected = Reading(reference.finish(wanted.draw(reference)), wanted.tokens).in_chunks(whole);

  const Network network = sketch.finish(wanted.draw(sketch));
  WatchedGpu small(*share.gpu, 1, launched), own(*share.gpu, share.gpu->properties().processors, launched);
  const std::vector<float> found = Reading(on_gpu(network, share, small), wanted.tokens).in_chunks(whole);
  compare(expected, found, result);
  const auto expect_same = [&](const std::vector<float>& again, const char* otherwise) {
    if (result.failure.empty() && std::memcmp(again.data(), found.data(), found.size() * sizeof(float)) != 0)
      result.failure = otherwise;
  };
  expect_same(Reading(on_gpu(network, share, own), wanted.tokens).in_chunks({1, 9, 2, 37}),
              "its bits depend on the batch");
  if (!wanted.chunks.empty())
    expect_same(Reading(on_gpu(network, share, small), wanted.tokens).in_chunks(wanted.chunks),
                "its bits depend on the batch");
  if (network.memory.state_bytes > 0)
    expect_same(Reading(on_gpu(network, share, own), wanted.tokens).with_drafts(), "its bits depend on drafts");
  return result;
}

}  // namespace

std::vector<std::string> run_selftest(const GpuShare& gpu, const std::string& filter,
                                      const std::function<void(const CaseResult&)>& report) {
  std::vector<SketchCase> cases;
  for (const auto add : {add_row_cases, add_fusion_cases, add_product_cases, add_attention_cases}) add(cases);
  std::set<std::string> launched = {cuda::ReadProbeTask::kName, cuda::MmaProbeTask::kName};  // which have no results
  for (const SketchCase& each : cases) {
    if (each.name.find(filter) != std::string::npos) report(run_case(each, gpu, launched));
  }
  std::vector<std::string> missed;
  for (const cuda::Kernel& kernel : gpu.gpu->kernels()) {
    if (!launched.contains(kernel.name)) missed.push_back(kernel.name);
  }
  return missed;
}

}  // namespace khipu
