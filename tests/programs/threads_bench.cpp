// How well a model's steps would divide among 64 threads, on a machine that has fewer. See docs/performance.md.
//
// This file stands in for base/thread_pool.cpp. Its pool has 64 threads in name: it runs their tasks one after another,
// times each, and deals them out on paper. So it knows nothing of memory bandwidth, or of what a meeting costs.
#include <algorithm>
#include <chrono>
#include <numeric>
#include <random>

#include "base/error.h"
#include "base/thread_pool.h"
#include "engine/context.h"
#include "models/model.h"

namespace khipu {
namespace {

constexpr int kThreads = 64;
constexpr int kPromptTokens = 512;
constexpr int kSteps = 16;

// In seconds, but for `jobs`.
struct Tally {
  int jobs = 0;
  double in_pool = 0;  // with its bookkeeping
  double shared = 0;   // all tasks
  double coarse = 0;   // those of jobs with fewer tasks than threads
  double busiest = 0;  // of each job's threads, summed
};
Tally tally;

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

// With no name it reports nothing.
void measure(std::string_view name, Context& context, std::span<Sequence> sequences, int tokens, int steps) {
  std::minstd_rand random;
  std::vector<Token> ids(sequences.size() * tokens);
  std::vector<Feed> feeds;
  for (Sequence& sequence : sequences) {
    feeds.push_back({&sequence, std::span(ids).subspan(feeds.size() * tokens, tokens), Feed::Logits::kLast});
  }
  tally = {};
  const double start = now();
  for (int step = 0; step < steps; ++step) {
    for (Token& id : ids) id = static_cast<Token>(random() % context.network().main().known_tokens);
    context.decode(feeds, [](const LogitsRow& /*row*/) {});
  }
  if (name.empty()) return;
  const double serial = now() - start - tally.in_pool;
  const double whole = serial + tally.shared;
  fmt::print("{}: {} jobs a step, {:.2f}% serial, {:.1f}% in jobs of under {} tasks, {:.1f} times one thread\n", name,
             tally.jobs / steps, 100 * serial / whole, 100 * tally.coarse / whole, kThreads,
             whole / (serial + tally.busiest));
}

void run(const char* path) {
  const Model model(path, {});
  Context context(model.network(), {.context_length = 2 * kPromptTokens, .threads = kThreads});
  context.finish_repacking();
  std::vector<Sequence> sequences(1, context.new_sequence());
  // Memory is mapped as it is first used, which no later step pays for.
  measure("", context, sequences, kPromptTokens, 1);
  sequences = {context.new_sequence()};
  measure("Prompt", context, sequences, kPromptTokens, 1);
  measure("Decode", context, sequences, 1, kSteps);
  sequences.assign(8, context.new_sequence());
  measure("", context, sequences, 32, 1);
  measure("8 streams", context, sequences, 1, kSteps);
}

}  // namespace

ThreadPool::ThreadPool(int threads) : runs_(threads) {}
ThreadPool::~ThreadPool() = default;

void ThreadPool::share(int tasks, const void* body, Call call) {
  const double start = now();
  std::vector<double> loads(size());
  for (int task = 0; task < tasks; ++task) {
    double& idlest = *std::ranges::min_element(loads);
    const double began = now();
    call(body, task, 0);
    idlest += now() - began;
  }
  const double spent = std::accumulate(loads.begin(), loads.end(), 0.0);
  ++tally.jobs;
  tally.in_pool += now() - start;
  tally.shared += spent;
  if (tasks < size()) tally.coarse += spent;
  tally.busiest += std::ranges::max(loads);
}

}  // namespace khipu

int main(int count, char** arguments) try {
  if (count != 2) khipu::fail("usage: threads_bench MODEL.gguf");
  khipu::run(arguments[1]);
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
