#include "server/dialect.h"

#include <cmath>
#include <random>

#include "tokenizer/tokenizer.h"

namespace khipu::server {
namespace {

// `timed` of the tokens were made in that time.
void add_rates(JsonText& timings, std::string_view name, int tokens, int timed, double seconds) {
  const bool known = timed > 0 && seconds > 0;
  timings.add(fmt::format("{}_n", name), tokens)
      .add(fmt::format("{}_ms", name), 1000 * seconds)
      .add(fmt::format("{}_per_token_ms", name), known ? 1000 * seconds / timed : 0)
      .add(fmt::format("{}_per_second", name), known ? timed / seconds : 0);
}

JsonText describe_timings(const ReplyCounts& counts) {
  JsonText timings = JsonText::object({{"cache_n", counts.reused_tokens}});
  add_rates(timings, "prompt", counts.computed_tokens, counts.computed_tokens, counts.prompt_seconds);
  add_rates(timings, "predicted", counts.generated_tokens, counts.generated_tokens - 1, counts.generation_seconds);
  if (counts.drafted_tokens > 0)
    timings.add("draft_n", counts.drafted_tokens).add("draft_n_accepted", counts.accepted_drafts);
  return timings;
}

Order with_adapter_scales(Order order, const Call& call) {
  if (order.reply.adapter_scales.empty()) order.reply.adapter_scales = call.service.adapter_scales.of(call.owner);
  return order;
}

}  // namespace

std::string Progress::text(ReplyPart::Kind kind) const {
  std::string text;
  for (const ReplyPart& part : parts) {
    if (part.kind == kind) text += part.text;
  }
  return text;
}

void Events::add(const JsonText& data, std::string_view name) {
  if (!name.empty()) bytes.append("event: ").append(name) += '\n';
  bytes.append("data: ").append(data.text()).append("\n\n");
}

Dialect::Dialect(const Call& call, Order order)
    : service_(call.service),
      order_(with_adapter_scales(std::move(order), call)),
      grammar_(service_.engine.grammar_for(order_.reply, order_.rule)) {}

void Dialect::add_report(JsonText& object, const ReplyCounts& counts) const {
  add_notes(object.add("timings", describe_timings(counts)), counts);
}

void Dialect::add_notes(JsonText& object, const ReplyCounts& counts) const {
  const Miss& miss = counts.miss;
  object.add("cache", JsonText::object({{"miss", miss.kind == Miss::Kind::kNone ? JsonText() : miss.name()},
                                        {"message", miss.message}}));
  if (order_.dropped_messages > 0) {
    object.add("trimmed", JsonText::object({{"messages", order_.dropped_messages}, {"tokens", order_.dropped_tokens}}));
  }
  std::vector<std::string> warnings = order_.warnings;
  if (grammar_) warnings.insert(warnings.end(), grammar_->warnings.begin(), grammar_->warnings.end());
  if (!warnings.empty()) object.add("warnings", JsonText::array_of(warnings));
}

void Dialect::add_progress(JsonText& object, const ReplyCounts& counts) const {
  if (order_.timings_per_token) object.add("timings", describe_timings(counts));
  if (!order_.progress || counts.generated_tokens > 0 || counts.prompt_tokens == 0) return;
  object.add("prompt_progress", JsonText::object({{"total", counts.prompt_tokens},
                                                  {"cache", counts.reused_tokens},
                                                  {"processed", counts.reused_tokens + counts.computed_tokens},
                                                  {"time_ms", static_cast<int64_t>(1000 * counts.prompt_seconds)}}));
}

ReplyCounts Dialect::total(std::span<const Choice> choices) const {
  ReplyCounts sum = choices[0].counts;
  for (const Choice& choice : choices.subspan(1)) {
    sum.generated_tokens += choice.counts.generated_tokens;
    sum.generation_seconds = std::max(sum.generation_seconds, choice.counts.generation_seconds);
    if (choice.index % order_.copies != 0) continue;
    sum.prompt_tokens += choice.counts.prompt_tokens;
    sum.reused_tokens += choice.counts.reused_tokens;
    sum.computed_tokens += choice.counts.computed_tokens;
    sum.prompt_seconds = std::max(sum.prompt_seconds, choice.counts.prompt_seconds);
  }
  return sum;
}

JsonText Dialect::describe_odds(std::span<const TokenOdds> odds) const {
  const bool plain = order_.reply.odds_after_sampling;
  const auto describe = [&](const TokenOdds::Entry& entry) {
    const std::string_view piece = service_.tokenizer.piece(entry.token);
    JsonText bytes = JsonText::array();
    for (const char byte : piece) bytes.push(static_cast<unsigned char>(byte));
    // JSON has no minus infinity.
    const float value = plain ? std::exp(entry.log_probability) : std::fmax(entry.log_probability, -3e38F);
    return JsonText::object(
        {{"id", entry.token}, {"token", piece}, {"bytes", bytes}, {plain ? "prob" : "logprob", value}});
  };
  JsonText steps = JsonText::array();
  for (const TokenOdds& step : odds) {
    JsonText best = JsonText::array();
    for (const TokenOdds::Entry& entry : step.best) best.push(describe(entry));
    steps.push(describe(step.chosen).add(plain ? "top_probs" : "top_logprobs", best));
  }
  return steps;
}

std::string random_id(std::string_view prefix, int length) {
  constexpr std::string_view kSigns = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  thread_local std::mt19937_64 random(uint64_t{std::random_device()()} << 32 | std::random_device()());
  std::string id(prefix);
  for (int index = 0; index < length; ++index) id += kSigns[random() % kSigns.size()];
  return id;
}

}  // namespace khipu::server
