#include "server/order.h"

#include <algorithm>

#include "base/bytes.h"
#include "server/chat_fields.h"
#include "server/prompt_fields.h"
#include "server/sampling_fields.h"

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

// Empty if the model may choose.
std::string required_function(const Fields& body) {
  if (!body.any("tool_choice").is(jinja::Kind::kDict)) return "";
  const Fields function = body.object("tool_choice").object("function");
  function.require("name");
  const auto is_named = [&](const Fields& tool) {
    return tool.object("function").text("name") == function.text("name");
  };
  if (std::ranges::none_of(body.objects("tools"), is_named)) function.refuse("name", "the name of one of the tools");
  return function.text("name");
}

void read_tool_use(const Fields& body, const ChatTemplate& chat_template, Order& order) {
  const std::string name = required_function(body);
  const std::string choice = name.empty() ? body.text("tool_choice", "auto") : "required";
  if (choice != "auto" && choice != "none" && choice != "required")
    body.refuse("tool_choice", "auto, none, required or an object");
  order.parallel_calls = body.flag("parallel_tool_calls", true);
  for (const Fields& tool : body.objects("tools")) {
    if (const std::string type = tool.text("type", "function"); type != "function") {
      order.warnings.push_back(
          fmt::format("`{}` is {:.40}, and only functions are offered to the model", tool.path_to("type"), type));
    }
  }
  if (!body.any("tools").truthy() || choice == "none") return;
  const std::optional<CallFormat>& format = chat_template.call_format();
  if (!format) {
    order.warnings.emplace_back("`tools`: the chat template has no known format for calls, so any come back as text");
    return;
  }
  ReplyOptions& reply = order.reply;
  reply.format.calls = format;
  reply.format.tools = body.any("tools");
  if (choice != "required") return;
  order.constraint.reset();
  reply.answer_opening = (reply.format.has_channels ? "<|channel|>commentary " : "") + format->opening(name);
}

}  // namespace

Order read_order(const Fields& body, const Service& service) {
  if (body.any("lora").truthy()) fail("`lora` names an adapter, and this server has none");
  if (body.any("image_data").truthy()) refuse_media("image_data");
  Order order{.copies = body.count("n_cmpl", body.count("n", 1, 1, service.slots.size()), 1, service.slots.size()),
              .reply = service.options.reply,
              .sampling = read_sampling(body, service),
              .slot = body.count("id_slot", -1),
              .stream = body.flag("stream"),
              .progress = body.flag("return_progress"),
              .timings_per_token = body.flag("timings_per_token")};
  if (auto constraint = read_constraint(body, service, order.warnings))
    order.constraint.emplace(std::move(*constraint));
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
    reply.phase = chat.phase;
  }
  read_tool_use(body, service.chat_template, order);
  reply.reasoning_tokens =
      body.count("thinking_budget_tokens", body.count("reasoning_budget_tokens", reply.reasoning_tokens));
  return order;
}

}  // namespace khipu::server
