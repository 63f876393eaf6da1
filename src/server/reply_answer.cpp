// Carries a request's replies from the engine to its dialect.
#include <set>

#include "base/bytes.h"
#include "base/log.h"
#include "engine/sampler.h"
#include "formats/printable.h"
#include "server/dialect.h"
#include "server/errors.h"
#include "server/sampling_fields.h"

namespace khipu::server {
namespace {

constexpr size_t kMaxChoices = 1024;
constexpr size_t kLongestWarning = 400;
constexpr size_t kPieceBytes = 64 * kKiB;
// The order, the request and its job each have the tokens.
constexpr size_t kPromptTokenBytes = 3 * sizeof(Token);
// Of one token's odds in the text of an answer, with the copies that are made while it is put together.
constexpr size_t kOddsBytes = 400;

void add_to(Progress& progress, const ReplyEvent& event, bool with_odds) {
  for (const ReplyPart& part : event.parts) {
    if (progress.parts.empty() || !part.continues(progress.parts.back())) {
      progress.parts.push_back(part);
    } else {
      progress.parts.back().text += part.text;
      progress.parts.back().is_whole = part.is_whole;
    }
  }
  if (event.kind == ReplyEvent::Kind::kToken) progress.tokens.push_back(event.token);
  if (event.odds && with_odds) progress.odds.push_back(*event.odds);
}

// A model's own id is kept, so that the call is sent back as it was written.
void name_calls(std::vector<ReplyPart>& parts, Choice& choice, std::set<std::string>& taken, bool parallel) {
  // Calls that end the reasoning are not held to a grammar.
  if (!parallel) std::erase_if(parts, [](const ReplyPart& part) { return part.index > 0; });
  for (ReplyPart& part : parts) {
    if (part.name.empty()) continue;
    ++choice.calls;
    if (part.id.empty() || !taken.insert(part.id).second) part.id = random_id("", kShortIdLength);
  }
}

std::string ending_words(const Choice& choice) {
  if (!choice.end) return "the client left";
  constexpr const char* kWords[] = {"ended", "stop string", "token limit", "no room left", "cancelled", "failed"};
  return kWords[static_cast<int>(*choice.end)];
}

class ReplyAnswer final : public Answer {
 public:
  ReplyAnswer(std::unique_ptr<Dialect> dialect, const Call& call)
      : service_(call.service), owner_(call.owner), number_(++service_.requests), dialect_(std::move(dialect)) {}

  ~ReplyAnswer() override {
    for (size_t index = 0; index < lines_.size(); ++index) {
      if (choices_[index].end) continue;
      lines_[index].ticket->cancel();
      settle(choices_[index]);
    }
  }

  void submit(const Wake& wake) {
    const Order& order = dialect_->order();
    size_t tokens = 0;
    for (const Prompt& prompt : order.prompts) tokens += prompt.tokens.size() * order.copies;
    const size_t count = order.prompts.size() * order.copies;
    if (count > kMaxChoices) fail("the request asks for {} replies, and the limit is {}", count, kMaxChoices);
    if (count > 1 && tokens * kPromptTokenBytes > service_.engine.memory_plan().buffers / 2) {
      fail("{} prompts of {} tokens in all need more memory than one request may have", count, tokens);
    }
    if (!order.warnings.empty()) log_warning("request {}: {}", number_, printable(order.warnings[0], kLongestWarning));

    const JsonText settings = describe_settings(order.sampling, order.reply, service_.tokenizer);
    for (int index = 0; index < static_cast<int>(count); ++index) {
      SamplingOptions sampling = order.sampling;
      if (sampling.seed) *sampling.seed += index % order.copies;
      std::shared_ptr<Ticket> ticket =
          service_.engine.submit({order.prompts[index / order.copies], owner_, order.reply,
                                  std::make_shared<Sampler>(sampling, service_.tokenizer), dialect_->grammar(), wake});
      lines_.push_back({std::move(ticket)});
      choices_.push_back({index, service_.slots.take(index == 0 ? order.slot : -1, number_, owner_, settings)});
    }
    unfinished_ = count;
  }

  std::optional<Output> poll(bool quiet) override {
    const bool stream = dialect_->order().stream;
    Events events;
    try {
      if (stream && !opened_) {
        for (const Choice& choice : choices_) dialect_->opened(choice, events);
      }
      for (size_t index = 0; index < lines_.size(); ++index) drain(choices_[index], lines_[index], events);
    } catch (const Error& failure) {
      Output error = error_output(failure);
      if (!opened_) return error;
      events.add(JsonText::verbatim(error.body), dialect_->error_event());
      return Output{std::move(events.bytes)};
    }
    if (!stream) return unfinished_ == 0 ? std::optional(json_output(dialect_->whole(choices_))) : std::nullopt;

    if (unfinished_ == 0) dialect_->closed(choices_, events);
    if (quiet && events.bytes.empty()) {
      dialect_->waiting(*std::ranges::find_if(choices_, [](const Choice& choice) { return !choice.end; }), events);
    }
    if (std::exchange(opened_, true) && events.bytes.empty() && unfinished_ > 0) return std::nullopt;
    // The second header is for nginx, which would otherwise hold the events back.
    return Output{std::move(events.bytes),
                  200,
                  "text/event-stream",
                  {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}},
                  unfinished_ == 0};
  }

 private:
  struct Line {
    std::shared_ptr<Ticket> ticket;
    Progress unsent;
    std::set<std::string> call_ids;
  };

  void drain(Choice& choice, Line& line, Events& events) {
    const Order& order = dialect_->order();
    while (!choice.end && events.bytes.size() < kPieceBytes) {
      std::optional<ReplyEvent> event = line.ticket->next();
      if (!event) return;
      const bool is_end = event->kind == ReplyEvent::Kind::kEnd;
      choice.counts = event->counts;
      name_calls(event->parts, choice, line.call_ids, order.parallel_calls);
      service_.slots.note_progress(choice.slot, choice.counts.generated_tokens);
      add_to(choice.whole, *event, !order.stream);
      if (order.stream) {
        add_to(line.unsent, *event, true);
        if (event->kind == ReplyEvent::Kind::kProgress && order.progress) dialect_->waiting(choice, events);
        if (!line.unsent.parts.empty() || (is_end && !line.unsent.tokens.empty())) {
          dialect_->gained(choice, std::exchange(line.unsent, {}), events);
        }
      } else if (event->odds) {
        odds_bytes_ += (event->odds->best.size() + 1) * kOddsBytes;
        if (odds_bytes_ > service_.engine.memory_plan().buffers / 2) {
          fail("the answer's probabilities need more memory than one request may have: stream it, or ask for fewer");
        }
      }
      if (!is_end) continue;
      choice.end = event->end;
      --unfinished_;
      settle(choice);
      if (event->end == ReplyEnd::kFailed) throw Error(event->cause);
      choice.stop_string = event->cause;
      if (order.stream) dialect_->ended(choice, events);
    }
  }

  void settle(const Choice& choice) {
    const Order& order = dialect_->order();
    const ReplyCounts& counts = choice.counts;
    if (!service_.options.slot_folder.empty() && choice.end) {
      // The last token was never read.
      std::vector<Token> text = order.prompts[choice.index / order.copies].tokens;
      const std::vector<Token>& reply = choice.whole.tokens;
      if (!reply.empty()) text.insert(text.end(), reply.begin(), reply.end() - 1);
      service_.slots.set_text(choice.slot, owner_, std::move(text));
    }
    service_.slots.give_back(choice.slot);

    const Miss& miss = counts.miss;
    std::string cache = miss.kind == Miss::Kind::kNone ? "hit" : fmt::format("miss: {}", miss.name());
    if (miss.message) cache += fmt::format(" at message {}", *miss.message);
    if (counts.prompt_tokens == 0) cache = "not begun";
    if (order.dropped_messages > 0) cache += fmt::format("; {} messages trimmed", order.dropped_messages);
    log_info("request {}: prompt {} reused + {} read in {:.2f} s ({}); reply {} tokens in {:.2f} s ({})", number_,
             counts.reused_tokens, counts.computed_tokens, counts.prompt_seconds, cache, counts.generated_tokens,
             counts.generation_seconds, ending_words(choice));
  }

  Service& service_;
  uint64_t owner_;
  int64_t number_;
  std::unique_ptr<Dialect> dialect_;
  std::vector<Choice> choices_;
  std::vector<Line> lines_;
  size_t unfinished_ = 0, odds_bytes_ = 0;
  bool opened_ = false;
};

}  // namespace

std::unique_ptr<Answer> answer_in(std::unique_ptr<Dialect> dialect, const Call& call) {
  auto answer = std::make_unique<ReplyAnswer>(std::move(dialect), call);
  answer->submit(call.wake);
  return answer;
}

}  // namespace khipu::server
