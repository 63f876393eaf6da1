// A request as the scheduler sees it: it counts, keeps time, and tells the ticket.
#include "engine/engine_core.h"
#include "engine/reply_writer.h"
#include "engine/sampler.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

class ReplyJob final : public Job {
 public:
  ReplyJob(Engine::Core& core, ReplyRequest request, std::shared_ptr<Ticket> ticket)
      : core_(core),
        request_(std::move(request)),
        ticket_(std::move(ticket)),
        writer_(request_, core.tokenizer, core.grammars, core.model.decoder_start_token().has_value()),
        drafter_(core.options.drafts, core.draft_costs) {
    const Prompt& prompt = request_.prompt;
    counts_.prompt_tokens = static_cast<int>(prompt.tokens.size());
    owner = request_.owner;
    adapter_scales = request_.options.adapter_scales;
    reuses = request_.options.reuse;
    wants_reply = request_.sampler && request_.options.max_tokens != 0;
    if (const std::optional<Token> start = core.model.decoder_start_token()) {
      tokens = {*start};
      source_bytes = core.source_bytes(prompt.tokens.size());
    } else {
      tokens = prompt.tokens;
      boundaries = prompt.message_ends;
    }
  }

  bool cancelled() const override { return ticket_->cancelled(); }
  bool stalled() const override { return ticket_->stalled(); }

  void admitted() override {
    if (!started_) start_ = Clock::now();
    set_running(true);
    Engine::Core::Encoded& last = core_.encoded;
    if (!reuses || last.owner != owner || last.tokens != request_.prompt.tokens) last = {};
    source_ = last.source;
  }

  void paused() override {
    source_.reset();
    set_running(false);
    core_.count([](EngineStats& totals) { ++totals.pauses; });
  }

  void resumed(const Match& match) override {
    if (std::exchange(started_, true)) return;
    if (source_bytes > 0) {
      counts_.reused_tokens = source_ ? counts_.prompt_tokens : 0;
      counts_.miss = {source_ ? Miss::Kind::kNone : Miss::Kind::kNew};
    } else {
      counts_.reused_tokens = match.resumable;
      counts_.miss =
          explain_miss(request_.prompt, reuses ? match : Match{}, counts_.prompt_tokens - (wants_reply ? 1 : 0));
    }
    core_.count([&](EngineStats& totals) {
      totals.reused_tokens += counts_.reused_tokens;
      ++totals.misses[static_cast<size_t>(counts_.miss.kind)];
    });
    report_progress(counts_.reused_tokens, 0);
  }

  void encode(Sequence& sequence) override {
    if (source_) {
      sequence = Sequence(sequence.memory(), source_);
      return;
    }
    const Feed feed{.sequence = &sequence,
                    .tokens = request_.prompt.tokens,
                    .logits = Feed::Logits::kNone,
                    .adapter_scales = adapter_scales};
    core_.context.encode({&feed, 1}, {});
    // Nothing can evict it, so it is kept only if it is small.
    if (source_bytes <= core_.cache.limit() / 4) core_.encoded = {owner, request_.prompt.tokens, sequence.source()};
    report_progress(counts_.prompt_tokens, counts_.prompt_tokens);
  }

  void advanced(int length, int count) override {
    if (source_bytes == 0) report_progress(length, count);
  }

  bool choose(std::span<const float> logits) override try {
    if (counts_.generated_tokens == 0) counts_.prompt_seconds = seconds_since(start_);
    ReplyEvent event{ReplyEvent::Kind::kToken};
    end_ = writer_.write(logits, tokens, counts_.generation_seconds, event);
    if (counts_.generated_tokens++ > 0) counts_.generation_seconds = seconds_since(start_) - counts_.prompt_seconds;
    counts_.reasoning_tokens = writer_.reasoning_tokens();
    tokens.push_back(event.token);
    if (!end_ && counts_.generated_tokens == request_.options.max_tokens) end_ = ReplyEnd::kTokenLimit;
    if (!end_ && std::ssize(tokens) >= core_.context.options().context_length) end_ = ReplyEnd::kContextFull;
    event.counts = counts_;
    ticket_->push(std::move(event));
    return !end_;
  } catch (const Error& error) {
    end_ = ReplyEnd::kFailed;
    failure_ = error.what();
    return false;
  }

  // The last token that the reply can have needs no row.
  Draft propose(int most, int load) override {
    most = std::min(most, core_.context.options().context_length - static_cast<int>(tokens.size()) - 1);
    if (const int limit = request_.options.max_tokens; limit > 0)
      most = std::min(most, limit - counts_.generated_tokens - 1);
    return drafter_.propose(tokens, most, load);
  }

  // A copy of the sampler draws the random numbers that the sampler will, so like logits give the same token.
  std::optional<Token> guess(std::span<const float> logits, std::span<const Token> drafts) override {
    if (drafts.empty()) guesser_ = std::make_unique<Sampler>(*request_.sampler);
    tokens.insert(tokens.end(), drafts.begin(), drafts.end());
    const std::optional<Token> token = guesser_->sample(logits, tokens);
    tokens.resize(tokens.size() - drafts.size());
    return token && core_.tokenizer.ends_generation(*token) ? std::nullopt : token;
  }

  void verified(int drafts, int accepted) override {
    drafter_.learn(drafts, accepted);
    counts_.drafted_tokens += drafts;
    counts_.accepted_drafts += accepted;
    core_.count([=](EngineStats& totals) {
      totals.drafted_tokens += drafts;
      totals.accepted_drafts += accepted;
      ++totals.verified_drafts;
    });
  }

  void ended(Ending ending, const Sequence* /*sequence*/) override {
    ReplyEvent event{ReplyEvent::Kind::kEnd, counts_};
    writer_.finish(event);
    event.end = ending == Ending::kFinished    ? end_.value_or(ReplyEnd::kTokenLimit)
                : ending == Ending::kCancelled ? ReplyEnd::kCancelled
                : ending == Ending::kNoRoom    ? ReplyEnd::kContextFull
                                               : ReplyEnd::kFailed;
    if (event.end == ReplyEnd::kFailed) event.cause = failure_;
    core_.count([&](EngineStats& totals) {
      --(running_ ? totals.running : totals.waiting);
      totals.add_reply(counts_, tokens.size());
    });
    ticket_->push(std::move(event));
  }

 private:
  void set_running(bool running) {
    running_ = running;
    core_.count([change = running ? 1 : -1](EngineStats& totals) {
      totals.running += change;
      totals.waiting -= change;
    });
  }

  // What is read again after a pause counts for the engine, and not for the request.
  void report_progress(int length, int count) {
    core_.count([count](EngineStats& totals) { totals.computed_tokens += count; });
    if (counts_.generated_tokens > 0) return;
    counts_.computed_tokens = std::max(counts_.computed_tokens, length - counts_.reused_tokens);
    if (count > 0) counts_.prompt_seconds = seconds_since(start_);
    ticket_->push({ReplyEvent::Kind::kProgress, counts_});
  }

  Engine::Core& core_;
  const ReplyRequest request_;
  std::shared_ptr<Ticket> ticket_;
  ReplyWriter writer_;
  Drafter drafter_;
  std::unique_ptr<Sampler> guesser_;
  std::shared_ptr<const Source> source_;  // found ready at admission
  ReplyCounts counts_;
  Clock::time_point start_;
  bool started_ = false, running_ = false;
  std::optional<ReplyEnd> end_;
  std::string failure_ = "the engine failed: see its log";
};

}  // namespace

std::shared_ptr<Job> make_reply_job(Engine::Core& core, ReplyRequest request, std::shared_ptr<Ticket> ticket) {
  return std::make_shared<ReplyJob>(core, std::move(request), std::move(ticket));
}

}  // namespace khipu
