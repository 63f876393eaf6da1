#include "base/log.h"
#include "engine/engine_core.h"
#include "engine/gpu_placement.h"
#include "memory/digest.h"
#include "models/identity.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

// After so long with no request, all that the disk lacks is written.
constexpr std::chrono::seconds kIdleTime{60};

ContextOptions planned_context(const Model& model, const EngineOptions& options) {
  ContextOptions context = options.context;
  context.context_length = model.context_length();
  const Network& network = model.network();
  if (network.decoder && (options.drafts.from_ngrams || network.draft)) context.step_drafts = DraftOptions::kMaxTokens;
  // An embedding may want every row of a step.
  if (!options.embeds) context.step_outputs = options.max_running + context.step_drafts;
  return context;
}

std::optional<DiskOptions> disk_options(const Model& model, const Network& placed, const EngineOptions& options) {
  if (options.disk_bytes == 0 || model.network().encoder) return std::nullopt;
  std::vector<uint64_t> identity = cache_identity(model, options.model);
  if (const std::optional<uint64_t> placement = placement_digest(placed)) identity.push_back(*placement);
  return DiskOptions{options.disk_folder.empty() ? DiskFolder::default_path() : options.disk_folder,
                     {.bytes = options.disk_bytes},
                     identity};
}

}  // namespace

PromptTooLong::PromptTooLong(size_t tokens, int limit)
    : Error(fmt::format("the prompt ({} tokens) exceeds the available context size ({} tokens)", tokens, limit)),
      prompt_tokens(tokens),
      context_length(limit) {}

void EngineStats::add_reply(const ReplyCounts& counts, size_t length) {
  generated_tokens += counts.generated_tokens;
  prompt_seconds += counts.prompt_seconds;
  generation_seconds += counts.generation_seconds;
  longest_sequence = std::max<uint64_t>(longest_sequence, length);
}

void Engine::Core::Inbox::wake(std::function<void()> work) {
  const std::lock_guard lock(mutex);
  if (work) posted.push_back(std::move(work));
  has_news = true;
  woken.notify_one();
}

Engine::Core::Core(const Model& given_model, const Tokenizer& given_tokenizer, const EngineOptions& given)
    : model(given_model),
      tokenizer(given_tokenizer),
      options(given),
      plan(plan_memory(model, planned_context(model, options), options.memory)),
      grammars(tokenizer, plan.buffers / 8),
      context(plan.network, plan.context),
      draft_costs(model.network()),
      cache(context.memory(),
            {plan.all_rows, disk_options(model, plan.network, options), [box = inbox] { box->wake(); }}),
      scheduler(cache, stepper(),
                {.step_tokens = plan.context.step_tokens,
                 .max_running = std::min(options.max_running, context.step_outputs()),
                 .step_drafts = context.step_drafts(),
                 .step_outputs = context.step_outputs(),
                 .running_bytes = plan.running_rows}) {
  if (options.embeds) embedder.emplace(context, model.readout(), options.pooling);
}

size_t Engine::Core::source_bytes(size_t tokens) const {
  const std::vector<Table>& tables = model.network().memory.tables;
  return divide_up<size_t>(tokens, kPageRows) * (tables[kStepTable].page_bytes + tables[kSourceTable].page_bytes);
}

void Engine::Core::check_fits(size_t tokens) const {
  const int limit = context.options().context_length;
  if (tokens > static_cast<size_t>(limit)) throw PromptTooLong(tokens, limit);
  const size_t needed = source_bytes(tokens) + cache.footprint(model.network().encoder ? 1 : static_cast<int>(tokens));
  if (needed > plan.running_rows) {
    throw OutOfMemory(fmt::format(
        "the prompt ({} tokens) needs {} of memory, and the GPU has room for {}; put fewer layers on it with -ngl",
        tokens, format_bytes(needed), format_bytes(plan.running_rows)));
  }
  if (needed <= cache.limit()) return;
  throw OutOfMemory(fmt::format("the prompt ({} tokens) needs {} of memory, and the limit of {} leaves {} for prompts",
                                tokens, format_bytes(needed), format_bytes(plan.limit), format_bytes(cache.limit())));
}

void Engine::Core::count(const std::function<void(EngineStats&)>& change) {
  const std::lock_guard lock(stats_mutex);
  change(stats);
}

Scheduler::Stepper Engine::Core::stepper() {
  const auto read = [this](std::span<const Feed> feeds, const RowCallback& on_logits, const KeptDrafts& kept) {
    count([&](EngineStats& totals) {
      ++totals.steps;
      totals.sequences_in_steps += feeds.size();
    });
    context.decode(feeds, on_logits, {}, {.kept_drafts = kept});
  };
  return {read, std::bind_front(&Context::draft, &context)};
}

bool Engine::Core::take_news(std::chrono::milliseconds patience) {
  std::unique_lock lock(inbox->mutex);
  if (patience.count() > 0) inbox->woken.wait_for(lock, patience, [this] { return inbox->has_news; });
  const bool had_news = std::exchange(inbox->has_news, false);
  const auto posted = std::exchange(inbox->posted, {});
  lock.unlock();
  for (const auto& work : posted) work();
  return had_news;
}

void Engine::Core::serve() {
  for (bool worked = true; !stopping;) {
    try {
      const bool has_time = !worked && scheduler.idle() && context.repack_some();
      if (!take_news(worked || has_time ? std::chrono::seconds(0) : kIdleTime) && !worked && !has_time) cache.flush();
      worked = !stopping && scheduler.step();
    } catch (const std::exception& failure) {
      log_line(LogLevel::kError, fmt::format("all requests are given up: {}", failure.what()));
      scheduler.end_all(Job::Ending::kFailed);
    }
    count([usage = cache.usage()](EngineStats& totals) {
      totals.cache_bytes = usage.bytes;
      totals.disk_bytes = usage.disk_bytes;
      totals.disk_written_bytes = usage.disk_written_bytes;
      totals.disk_read_tokens = usage.disk_read_tokens;
    });
  }
  scheduler.end_all(Job::Ending::kCancelled);
  while (cache.busy()) cache.tend(std::chrono::seconds(1));
  cache.flush();
  for (cache.tend(); cache.busy();) cache.tend(std::chrono::seconds(1));
}

Engine::Engine(const Model& model, const Tokenizer& tokenizer, const EngineOptions& options)
    : core_(std::make_unique<Core>(model, tokenizer, options)) {
  core_->thread = std::thread([core = core_.get()] { core->serve(); });
}

Engine::~Engine() {
  core_->inbox->wake([core = core_.get()] { core->stopping = true; });
  core_->thread.join();
}

std::shared_ptr<const ReplyGrammar> Engine::grammar_for(const ReplyOptions& options,
                                                        const std::optional<AnswerRule>& rule) {
  if (core_->model.network().denoising) {
    if (rule) fail("a diffusion model does not write from left to right, so it cannot follow {}", rule->name);
    if (options.format.needs_call) fail("a diffusion model cannot be made to call a tool: let `tool_choice` be auto");
    return nullptr;
  }
  return core_->grammars.find(options.format, options.phase, rule);
}

std::shared_ptr<Ticket> Engine::submit(ReplyRequest request) {
  Core& core = *core_;
  if (!core.model.network().writes_text()) fail("this model is an encoder: it embeds text, and cannot continue it");
  const std::vector<Token>& tokens = request.prompt.tokens;
  if (tokens.empty()) fail("the prompt is empty");
  const int vocabulary = std::min(core.tokenizer.size(), core.context.vocabulary_size());
  for (const Token token : tokens) {
    if (token < 0 || token >= vocabulary) fail("the prompt has token {}, and the vocabulary has {}", token, vocabulary);
  }
  core.check_fits(tokens.size());
  request.owner = cache_owner(request.owner, request.options.adapter_scales);
  auto ticket = std::make_shared<Ticket>([inbox = core.inbox] { inbox->wake(); }, std::move(request.on_event));
  std::function<void()> start;
  if (core.model.network().denoising) {
    start = [&core, errand = make_denoising_errand(core, std::move(request), ticket)] { core.scheduler.add(errand); };
  } else {
    start = [&core, job = make_reply_job(core, std::move(request), ticket)] { core.scheduler.add(job); };
  }
  core.count([](EngineStats& totals) {
    if (totals.waiting >= kMaxWaiting) throw QueueFull(fmt::format("{} requests are waiting already", kMaxWaiting));
    ++totals.waiting;
  });
  core.inbox->wake(std::move(start));
  return ticket;
}

uint64_t Engine::cache_owner(uint64_t owner, std::span<const float> adapter_scales) const {
  if (adapter_scales.empty()) return owner;
  const std::vector<AdapterFile>& adapters = core_->options.model.adapters;
  if (adapter_scales.size() != adapters.size())
    fail("{} adapters cannot have {} scales", adapters.size(), adapter_scales.size());
  const bool is_usual = std::ranges::equal(adapter_scales, adapters, {}, {}, &AdapterFile::scale);
  return is_usual ? owner : digest_bytes(std::as_bytes(adapter_scales), owner);
}

bool Engine::embeds() const { return core_->embedder.has_value(); }

const Embedder& Engine::embedder() const { return core_->embedder.value(); }

EngineStats Engine::stats() const {
  const std::lock_guard lock(core_->stats_mutex);
  return core_->stats;
}

uint64_t Engine::disk_limit() const { return core_->model.network().encoder ? 0 : core_->options.disk_bytes; }

const MemoryPlan& Engine::memory_plan() const { return core_->plan; }

int Engine::context_length() const { return core_->context.options().context_length; }

const EngineOptions& Engine::options() const { return core_->options; }

bool Engine::drafts() const { return core_->context.step_drafts() > 0; }

int Engine::max_running() const { return core_->scheduler.max_running(); }

}  // namespace khipu
