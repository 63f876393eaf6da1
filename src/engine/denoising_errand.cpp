// A diffusion model's reply, a step at a time. The reply's start is final once it has no mask left, so it is sent as
// any other reply's tokens are, and the work ends as soon as that start has an end.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>

#include "base/bytes.h"
#include "engine/engine_core.h"
#include "engine/reply_writer.h"
#include "engine/sampler.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

using Clock = std::chrono::steady_clock;

// As in llama.cpp, the prompt and the reply fill a step. But a long prompt still leaves the reply a quarter of one.
int reply_room(const Engine::Core& core, int prompt) {
  const int step = core.options.context.step_tokens;
  return std::min(std::max(step - prompt, divide_up(step, 4)), core.context.options().context_length - prompt);
}

double merit(DenoisingOptions::Order order, std::span<const Candidate> candidates, Token token) {
  double best = 0, second = 0, own = 0, less_entropy = 0;
  for (const Candidate& candidate : candidates) {
    const double probability = candidate.probability;
    second = std::max(second, std::min(best, probability));
    best = std::max(best, probability);
    if (candidate.token == token) own = probability;
    if (order == DenoisingOptions::Order::kEntropy && probability > 0)
      less_entropy += probability * std::log(probability);
  }
  return order == DenoisingOptions::Order::kEntropy  ? less_entropy
         : order == DenoisingOptions::Order::kMargin ? best - second
                                                     : own;
}

class DenoisingErrand final : public Errand {
 public:
  DenoisingErrand(Engine::Core& core, ReplyRequest request, std::shared_ptr<Ticket> ticket)
      : core_(core),
        model_(core.model.network().denoising.value()),
        request_(std::move(request)),
        ticket_(std::move(ticket)),
        writer_(request_, core.tokenizer, core.grammars, /*starts_text=*/false),
        prompt_(static_cast<int>(request_.prompt.tokens.size())),
        room_(reply_room(core, prompt_)),
        masks_(!request_.sampler                 ? 0
               : request_.options.max_tokens < 0 ? room_
                                                 : std::min(request_.options.max_tokens, room_)) {
    if (bytes() > core.cache.limit()) {
      throw OutOfMemory(fmt::format("the prompt and its reply ({} tokens) need {} of memory, and the limit leaves {}",
                                    prompt_ + masks_, format_bytes(bytes()), format_bytes(core.cache.limit())));
    }
    counts_ = {.prompt_tokens = prompt_, .miss = {Miss::Kind::kNew}};
  }

  DenoisingErrand(const DenoisingErrand&) = delete;
  DenoisingErrand& operator=(const DenoisingErrand&) = delete;
  // The engine may stop first.
  ~DenoisingErrand() override {
    if (was_run_ && !ended_) end(ReplyEnd::kCancelled);
    if (!was_run_) ticket_->push({.kind = ReplyEvent::Kind::kEnd, .counts = counts_, .end = ReplyEnd::kCancelled});
  }

  size_t bytes() const override {
    const size_t hidden = sizeof(float) * model_.head.input_width;
    return core_.source_bytes(prompt_ + masks_) + masks_ * hidden;
  }

  bool run() override try {
    was_run_ = true;
    if (ticket_->cancelled()) return end(ReplyEnd::kCancelled);
    if (!canvas_ && !start()) return true;
    const std::optional<ReplyEnd> ending = masks_ > 0 ? step() : ending_when_full();
    return ending ? end(*ending) : true;
  } catch (const Error& error) {
    return end(ReplyEnd::kFailed, error.what());
  }

 private:
  bool start() {
    if (core_.denoising >= core_.options.max_running) return false;
    ++core_.denoising;
    const std::optional<uint32_t> seed = request_.sampler ? request_.sampler->options().seed : std::nullopt;
    canvas_.emplace(request_.prompt.tokens, masks_, model_.mask, request_.options.denoising,
                    seed ? *seed : std::random_device()());
    start_ = Clock::now();
    core_.count([](EngineStats& totals) {
      --totals.waiting;
      ++totals.running;
      ++totals.misses[static_cast<size_t>(Miss::Kind::kNew)];
    });
    return true;
  }

  ReplyEnd ending_when_full() const {
    const bool fills_context = prompt_ + masks_ == core_.context.options().context_length;
    return fills_context && masks_ != request_.options.max_tokens ? ReplyEnd::kContextFull : ReplyEnd::kTokenLimit;
  }

  // The states that tell those places, end to end. The output head is linear, so guidance can be applied to them.
  std::vector<float> read(std::span<const int> places) {
    std::vector<int> rows(places.begin(), places.end());
    for (int& row : rows) row -= model_.shifts ? 1 : 0;
    Feed feed{.tokens = canvas_.value().tokens(),
              .logits = Feed::Logits::kChosen,
              .chosen = rows,
              .adapter_scales = request_.options.adapter_scales};
    std::vector<float> states;
    states.reserve(rows.size() * model_.head.input_width);
    core_.context.encode(
        {&feed, 1}, [&](const LogitsRow& row) { states.insert(states.end(), row.hidden.begin(), row.hidden.end()); });
    const float guidance = request_.options.denoising.guidance;
    if (guidance == 0) return states;
    std::vector<Token> without_prompt(feed.tokens.begin(), feed.tokens.end());
    std::fill_n(without_prompt.begin(), prompt_, model_.mask);
    feed.tokens = without_prompt;
    core_.context.encode({&feed, 1}, [&, next = states.begin()](const LogitsRow& row) mutable {
      for (const float unguided : row.hidden) {
        *next += guidance * (*next - unguided);
        ++next;
      }
    });
    return states;
  }

  Canvas::Guess guess(std::span<const float> given, int place) {
    std::vector<float> logits(given.begin(),
                              given.begin() + std::min<ptrdiff_t>(std::ssize(given), core_.tokenizer.size()));
    logits.at(model_.mask) = -INFINITY;
    const std::optional<Token> token = request_.sampler->sample(logits, canvas_.value().tokens().first(place));
    if (!token) fail("no token can be chosen: the biases ban them all, or the model's weights are damaged");
    if (std::optional<TokenOdds> odds = odds_for(request_.options, logits, *token)) odds_[place] = std::move(*odds);
    const DenoisingOptions::Order order = request_.options.denoising.order;
    if (request_.sampler->options().temperature > 0) return {*token, merit(order, Sampler::last_candidates(), *token)};
    // A greedy sampler is sure of every token, so the model's own probabilities are used.
    Candidates all;
    all.reset(logits);
    all.normalise();
    return {*token, merit(order, all.list(), *token)};
  }

  std::optional<ReplyEnd> step() {
    Canvas& canvas = canvas_.value();
    const std::vector<int> places = canvas.open_places();
    std::vector<Canvas::Guess> guesses;
    core_.context.denoise(read(places), request_.options.adapter_scales,
                          [&](const LogitsRow& row) { guesses.push_back(guess(row.values, places[row.token])); });
    canvas.keep_some(guesses);
    report_step();
    while (prompt_ + counts_.generated_tokens < canvas.settled()) {
      const int place = prompt_ + counts_.generated_tokens++;
      ReplyEvent event{.kind = ReplyEvent::Kind::kToken, .counts = counts_, .token = canvas.tokens()[place]};
      if (auto odds = odds_.extract(place)) event.odds = std::move(odds.mapped());
      const std::optional<ReplyEnd> ending = writer_.add(counts_.generation_seconds, event);
      ticket_->push(std::move(event));
      if (ending) return ending;
    }
    return counts_.generated_tokens == masks_ ? std::optional(ending_when_full()) : std::nullopt;
  }

  // The first step counts as reading the prompt.
  void report_step() {
    const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    const bool is_first = std::exchange(counts_.computed_tokens, prompt_) == 0;
    if (is_first) counts_.prompt_seconds = seconds;
    counts_.generation_seconds = seconds - counts_.prompt_seconds;
    core_.count([&](EngineStats& totals) {
      ++totals.steps;
      ++totals.sequences_in_steps;
      totals.computed_tokens += is_first ? prompt_ : 0;
    });
    const bool shows = request_.options.denoising.shows_canvas && !ticket_->stalled();
    if (is_first || shows) ticket_->push({.counts = counts_, .canvas = shows ? picture() : ""});
  }

  std::string picture() const {
    std::string text;
    for (const Token token : canvas_.value().tokens().subspan(prompt_)) {
      text += token == model_.mask ? "░" : core_.tokenizer.piece(token);
    }
    return text;
  }

  bool end(ReplyEnd how, const std::string& cause = {}) {
    ended_ = true;
    ReplyEvent event{.kind = ReplyEvent::Kind::kEnd, .counts = counts_, .end = how, .cause = cause};
    writer_.finish(event);
    core_.denoising -= canvas_ ? 1 : 0;
    core_.count([&](EngineStats& totals) {
      --(canvas_ ? totals.running : totals.waiting);
      totals.add_reply(counts_, prompt_ + masks_);
    });
    ticket_->push(std::move(event));
    return false;
  }

  Engine::Core& core_;
  const Denoising& model_;
  const ReplyRequest request_;
  std::shared_ptr<Ticket> ticket_;
  ReplyWriter writer_;
  int prompt_, room_, masks_;  // tokens
  std::optional<Canvas> canvas_;
  std::map<int, TokenOdds> odds_;  // of the last guess at each place
  ReplyCounts counts_;
  Clock::time_point start_;
  bool was_run_ = false, ended_ = false;
};

}  // namespace

std::shared_ptr<Errand> make_denoising_errand(Engine::Core& core, ReplyRequest request,
                                              std::shared_ptr<Ticket> ticket) {
  return std::make_shared<DenoisingErrand>(core, std::move(request), std::move(ticket));
}

}  // namespace khipu
