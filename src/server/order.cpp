#include "server/order.h"

#include <algorithm>

#include "base/bytes.h"
#include "server/chat_fields.h"
#include "server/prompt_fields.h"
#include "server/sampling_fields.h"
#include "server/tool_fields.h"

namespace khipu::server {
namespace {

constexpr size_t kMaxStops = 256;
constexpr size_t kMaxStopBytes = kKiB;
constexpr int kMaxOdds = 1000;
constexpr int kUsualOdds = 20;

void read_stops(const Fields& body, std::vector<std::string>& stops) {
  if (body.has("stop")) stops = body.texts("stop");
  if (stops.size() > kMaxStops) fail("`stop` has over {} strings", kMaxStops);
  for (const std::string& stop : stops) {
    if (stop.size() > kMaxStopBytes) fail("`stop` has a string of over {} bytes", kMaxStopBytes);
  }
}

// `logprobs` is a switch in chats, and a count in OpenAI's completions.
int read_odds(const Fields& body) {
  if (const int count = body.count("n_probs", 0, -1, kMaxOdds); count > 0) return count;
  if (body.any("logprobs").is(jinja::Kind::kInteger)) return body.count("logprobs", 0, 0, kMaxOdds);
  if (body.flag("logprobs")) return body.count("top_logprobs", kUsualOdds, 0, kMaxOdds);
  if (body.count("top_logprobs", 0) > 0) fail("`top_logprobs` needs `logprobs` to be true");
  return -1;
}

void read_denoising(const Fields& body, DenoisingOptions& options) {
  using Order = DenoisingOptions::Order;
  const auto read = [&](std::string_view name, float& target, double highest) {
    target = static_cast<float>(body.number(name, target, 0, highest));
  };
  options.steps = body.count("diffusion_steps", options.steps, 1, DenoisingOptions::kMaxSteps);
  options.order = static_cast<Order>(
      body.count("diffusion_algorithm", static_cast<int>(options.order), 0, static_cast<int>(Order::kConfidence)));
  options.block_length = body.count("diffusion_block_length", options.block_length, 0);
  read("diffusion_alg_temp", options.order_temperature, std::numeric_limits<float>::max());
  read("diffusion_eps", options.epsilon, 1);
  read("diffusion_cfg_scale", options.guidance, DenoisingOptions::kMaxGuidance);
}

}  // namespace

Order read_order(const Fields& body, const Service& service) {
  if (body.any("image_data").truthy()) refuse_media("image_data");
  Order order{.copies = body.count("n_cmpl", body.count("n", 1, 1, service.slots.size()), 1, service.slots.size()),
              .reply = service.options.reply,
              .sampling = read_sampling(body, service),
              .rule = read_rule(body, service),
              .slot = body.count("id_slot", -1),
              .stream = body.flag("stream"),
              .progress = body.flag("return_progress"),
              .timings_per_token = body.flag("timings_per_token")};
  ReplyOptions& reply = order.reply;
  for (const std::string_view name : {"max_tokens", "max_completion_tokens", "n_predict"}) {
    if (const int limit = body.count(name, -1, -2); limit >= 0) reply.max_tokens = limit;
  }
  read_stops(body, reply.stop_strings);
  reply.reuse = body.flag("cache_prompt", reply.reuse);
  reply.odds = read_odds(body);
  reply.odds_after_sampling = body.flag("post_sampling_probs");
  reply.least_indentation = body.count("n_indent", 0);
  reply.max_seconds = body.number("t_max_predict_ms", 0) / 1000;
  if (body.any("lora").truthy()) reply.adapter_scales = service.adapter_scales.read(body);
  read_denoising(body, reply.denoising);
  return order;
}

Order read_text_order(const Fields& body, const Service& service) {
  Order order = read_order(body, service);
  for (std::vector<Token>& tokens : read_prompts(body, "prompt", service.tokenizer)) {
    if (const auto bos = service.tokenizer.bos(); bos && tokens.empty()) tokens.push_back(*bos);
    order.prompts.push_back(plain_prompt(std::move(tokens), service.tokenizer));
  }
  return order;
}

Order read_chat_order(const Fields& body, const Service& service) {
  ChatRequest request = read_chat(body, service);
  Order order = read_order(body, service);
  ReplyOptions& reply = order.reply;
  std::optional<Trimming> trimming;
  if (service.options.trim_chats) {
    const int context = service.engine.context_length();
    const int quarter = std::max(context / 4, 1);
    trimming = {context - (reply.max_tokens < 0 ? quarter : std::min(reply.max_tokens, quarter)), quarter};
  }
  PreparedChat chat = prepare_chat(service.chat_template, std::move(request), service.tokenizer, trimming);
  order.prompts.push_back(std::move(chat.prompt));
  order.dropped_messages = chat.dropped_messages;
  order.dropped_tokens = chat.dropped_tokens;

  const ReplyFormat& format = service.chat_template.reply_format();
  // Channels carry the calls too.
  if (body.text("reasoning_format", service.options.parse_reasoning ? "auto" : "none") != "none" ||
      (format.has_channels && body.any("tools").truthy())) {
    reply.format = format;
    reply.format.may_reason = chat.may_reason;
    reply.phase = chat.phase;
  }
  read_tool_use(body, service.chat_template, order);
  reply.reasoning_tokens =
      body.count("thinking_budget_tokens", body.count("reasoning_budget_tokens", reply.reasoning_tokens));
  return order;
}

}  // namespace khipu::server
