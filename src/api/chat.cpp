// Messages to a prompt.
#include "api/model.h"
#include "chat/chat_prompt.h"
#include "jinja/json.h"

using namespace khipu;
using namespace khipu::api;

const ChatTemplate& LoadedModel::chat_template() const {
  const std::lock_guard lock(template_mutex_);
  if (!template_) template_ = std::make_shared<ChatTemplate>(select_template(metadata(), tokenizer()));
  return *template_;
}

namespace {

jinja::Value parse_as(jinja::Kind kind, const char* json, jinja::Origin origin, const char* name) {
  jinja::Value value = jinja::from_json(required_text(json, name), origin, name);
  if (!value.is(kind)) {
    fail("`{}` must be a JSON {}, not {}", name, kind == jinja::Kind::kList ? "array" : "object", value.describe());
  }
  return value;
}

ChatRequest read_request(const khipu_chat& chat) {
  using enum jinja::Kind;
  using enum jinja::Origin;
  ChatRequest request{.messages = parse_as(kList, chat.messages_json, kCaller, "messages_json").items(),
                      .add_generation_prompt = !chat.no_generation_prompt};
  if (chat.tools_json != nullptr) request.tools = parse_as(kList, chat.tools_json, kCaller, "tools_json");
  // These are the program's settings rather than its users' text, so they may spell control tokens.
  if (chat.variables_json != nullptr) {
    request.variables = parse_as(kDict, chat.variables_json, kTemplate, "variables_json").entries();
  }
  if (chat.reply_start != nullptr) {
    if (chat.no_generation_prompt) fail("a chat with a `reply_start` needs its generation prompt");
    request.messages.push_back(chat_message("assistant", chat.reply_start));
    request.continue_last = true;
  }
  return request;
}

jinja::Value describe(const ChatTemplate& chat_template, ReplyPhase phase) {
  using jinja::Value;
  const std::optional<CallFormat>& calls = chat_template.call_format();
  jinja::List openings;
  for (const std::string& opening : calls ? calls->triggers() : std::vector<std::string>())
    openings.push_back(Value::string(opening));
  const std::pair<const char*, Value> members[] = {
      {"reasoning_open", Value::string(chat_template.reply_format().reasoning_open)},
      {"reasoning_close", Value::string(chat_template.reply_format().reasoning_close)},
      {"starts_in_reasoning", Value::boolean(phase == ReplyPhase::kReasoning)},
      {"call_openings", Value(std::move(openings))},
      {"calls", Value::boolean(calls.has_value())},
      {"parallel_calls", Value::boolean(calls && !calls->single)},
      {"system_role", Value::boolean(chat_template.form().system_role)}};
  jinja::Dict description;
  for (const auto& [name, value] : members) set_entry(description, Value::string(name), value);
  return Value(std::move(description));
}

jinja::Text render(const LoadedModel& model, const khipu_chat* chat) {
  jinja::Text text;
  with_chat(model, chat,
            [&](const ChatTemplate& chosen, const ChatRequest& request) { text = chosen.render(request); });
  return text;
}

}  // namespace

void api::with_chat(const LoadedModel& model, const khipu_chat* given,
                    const std::function<void(const ChatTemplate&, const ChatRequest&)>& use) {
  const khipu_chat chat = read_struct(&required(given, "chat"), "chat");
  const ChatRequest request = read_request(chat);
  blaming(KHIPU_BAD_CHAT, [&] {
    if (chat.template_text == nullptr) return use(model.chat_template(), request);
    const TemplateSource replacement{"template_text", template_text(chat.template_text)};
    use(ChatTemplate(select_template(model.metadata(), model.tokenizer(), replacement)), request);
  });
}

khipu_status khipu_chat_text(const khipu_model* model, const khipu_chat* chat, char* text, size_t capacity,
                             size_t* length) {
  return guarded([&] { write_text(render(loaded(model), chat).bytes(), text, capacity, length); });
}

khipu_status khipu_chat_tokens(const khipu_model* model, const khipu_chat* chat, khipu_token* tokens, size_t capacity,
                               size_t* count) {
  return guarded([&] {
    const LoadedModel& source = loaded(model);
    write_numbers(encode_prompt(render(source, chat), source.tokenizer()), tokens, capacity, count);
  });
}

khipu_status khipu_chat_describe(const khipu_model* model, const khipu_chat* chat, char* text, size_t capacity,
                                 size_t* length) {
  return guarded([&] {
    const LoadedModel& source = loaded(model);
    jinja::Value description;
    with_chat(source, chat, [&](const ChatTemplate& chosen, const ChatRequest& request) {
      description = describe(chosen, prepare_chat(chosen, request, source.tokenizer()).phase);
    });
    write_text(jinja::to_json(description).bytes(), text, capacity, length);
  });
}
