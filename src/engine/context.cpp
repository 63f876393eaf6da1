#include "engine/context.h"

#include <algorithm>
#include <set>

#include "base/bytes.h"
#include "base/error.h"
#include "base/machine.h"
#include "compute/cpu/cpu_device.h"
#include "engine/context_state.h"

namespace khipu {
namespace {

// Bounds a step's logits: 512 rows of a large vocabulary would be half a gigabyte.
constexpr size_t kMaxLogitsBytes = 64 * kMiB;
constexpr int kMaxStepTokens = 65536;
constexpr StepLimits kHeadLimits = {64, 64};
// Each step after the first repacks this share of the weights, which slows it by about a third.
constexpr int kRepackShares = 32;

ContextOptions resolved(const Network& network, ContextOptions options) {
  if (options.context_length < 1) fail("the context length must be positive, not {}", options.context_length);
  if (options.step_tokens < 1 || options.step_tokens > kMaxStepTokens) {
    fail("a step must hold from 1 to {} tokens, not {}", kMaxStepTokens, options.step_tokens);
  }
  options.context_length = std::min(options.context_length, network.main().known_positions);
  if (network.encoder) options.context_length = std::min(options.context_length, kMaxStepTokens);
  options.step_drafts = std::clamp(options.step_drafts, 0, options.step_tokens / 2);
  if (options.threads == 0) options.threads = default_thread_count();
  if (!options.weights) options.weights = make_shared_weights();
  return options;
}

StepLimits decoder_limits(const Plan& plan, const ContextOptions& options) {
  const size_t outputs =
      options.step_outputs > 0 ? options.step_outputs : kMaxLogitsBytes / (plan.output_width() * sizeof(float));
  return {options.step_tokens, static_cast<int>(std::clamp<size_t>(outputs, 1, options.step_tokens)),
          options.step_drafts};
}

StepLimits draft_limits(const ContextOptions& options) {
  const int tokens = std::max(options.step_drafts, 1);
  return {tokens, tokens, tokens};
}

StepLimits encoder_limits(const ContextOptions& options) {
  const int tokens = std::max(options.step_tokens, options.context_length);
  return {tokens, tokens};
}

}  // namespace

SharedWeights make_shared_weights() { return cpu::make_weight_store(); }

Context::State::Runner::Runner(Devices& devices, const Plan& plan, StepLimits limits, const ContextOptions& options)
    : device(devices.make(plan, {limits, options.threads, options.weights})), builder(limits) {}

Context::State::State(Network described, const ContextOptions& given)
    : network(std::move(described)),
      options(resolved(network, given)),
      devices(network, Devices::Mode::kRun),
      memory(network.memory, cpu::make_row_codec(network.main()), options.memory, devices.page_keeper()) {
  if (network.encoder) encoder.emplace(devices, *network.encoder, encoder_limits(options), options);
  if (network.decoder) decoder.emplace(devices, *network.decoder, decoder_limits(*network.decoder, options), options);
  if (network.head) head.emplace(devices, *network.head, kHeadLimits, options);
  if (network.draft) draft.emplace(devices, network.draft->plan, draft_limits(options), options);
  if (network.denoising) denoising_head.emplace(devices, network.denoising->head, kHeadLimits, options);
}

StepResult Context::State::run(Runner& runner) {
  if (options.repack && gave_output) runner.device->repack(1.0 / kRepackShares);
  gave_output |= !runner.builder.step().outputs.empty();
  return runner.device->run(runner.builder.step());
}

void Context::State::check_sequences(std::span<const Feed> feeds) const {
  std::set<const Sequence*> seen;
  for (const Feed& feed : feeds) {
    if (feed.sequence == nullptr) continue;
    if (&feed.sequence->memory() != &memory) fail("a sequence is not this context's");
    if (!seen.insert(feed.sequence).second) fail("one batch feeds a sequence twice");
  }
}

Context::Context(Network network, const ContextOptions& options)
    : state_(std::make_unique<State>(std::move(network), options)) {}

Context::~Context() = default;

ContextSize Context::measure(const Network& network, const ContextOptions& options) {
  const ContextOptions chosen = resolved(network, options);
  const size_t source_pages = divide_up<size_t>(chosen.context_length, kPageRows);
  ContextSize size{.rows = sequence_bytes(network.memory, chosen.memory, chosen.context_length) +
                           source_pages * network.memory.tables[kSourceTable].page_bytes};
  Devices devices(network, Devices::Mode::kOnlyCount);
  const auto add = [&](const Plan& plan, StepLimits limits) {
    size.scratch += devices.make(plan, {limits, chosen.threads, chosen.weights})->scratch_bytes();
  };
  if (network.encoder) add(*network.encoder, encoder_limits(chosen));
  if (network.decoder) add(*network.decoder, decoder_limits(*network.decoder, chosen));
  if (network.head) add(*network.head, kHeadLimits);
  if (network.draft) add(network.draft->plan, draft_limits(chosen));
  if (network.denoising) add(network.denoising->head, kHeadLimits);
  size.repacked = cpu::repacked_bytes(*chosen.weights);
  size.gpus = devices.gpu_use();
  return size;
}

ContextSize Context::used() const {
  ContextSize size{.rows = state_->memory.live_bytes()};
  for (const auto* runner :
       {&state_->encoder, &state_->decoder, &state_->head, &state_->draft, &state_->denoising_head}) {
    if (*runner) size.scratch += (*runner)->device->scratch_bytes();
  }
  return size;
}

void Context::finish_repacking() {
  // The devices share their weights, so any one of them repacks all.
  if (state_->options.repack) (state_->decoder ? state_->decoder : state_->encoder)->device->repack(1);
}

bool Context::repack_some() {
  if (!state_->options.repack || state_->repacked_shares > kRepackShares) return false;
  ++state_->repacked_shares;
  (state_->decoder ? state_->decoder : state_->encoder)->device->repack(1.0 / kRepackShares);
  return true;
}

int Context::step_outputs() const {
  return (state_->decoder ? state_->decoder : state_->encoder)->builder.limits().outputs;
}

int Context::step_drafts() const { return options().step_drafts; }

int Context::vocabulary_size() const {
  const Network& all = network();
  return (all.denoising ? all.denoising->head : all.main()).output_width();
}

const Network& Context::network() const { return state_->network; }

const ContextOptions& Context::options() const { return state_->options; }

Memory& Context::memory() { return state_->memory; }

}  // namespace khipu
