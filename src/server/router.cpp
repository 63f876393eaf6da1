#include "server/router.h"

#include <algorithm>

#include "jinja/json.h"
#include "server/routes.h"

namespace khipu::server {
namespace {

// A parsed value takes about this many bytes.
constexpr size_t kValueBytes = 128;
constexpr size_t kMaxNesting = 100;

struct Entry {
  std::string_view path;
  StatusRoute* status;
  Route* work = nullptr;
  bool needs_key = true;
  bool works_on_get = false;
  std::string_view list_name;  // the body is an array, which the route reads as this field

  bool takes_get() const { return status != nullptr || works_on_get; }
  bool takes_post() const { return work != nullptr && !works_on_get; }
  // It stands for all paths below it.
  bool is_folder() const { return path.size() > 1 && path.ends_with('/'); }
};

constexpr Entry kRoutes[] = {
    {"", lead_to_page, nullptr, false},
    {"/", page, nullptr, false},
    {"/index.html", page, nullptr, false},
    {"/page/", page_file, nullptr, false},
    {"/cache", nullptr, show_cache, /*needs_key=*/true, /*works_on_get=*/true},
    {"/health", health, nullptr, false},
    {"/v1/health", health, nullptr, false},
    {"/models", models, nullptr, false},
    {"/v1/models", models, nullptr, false},
    {"/props", properties},
    {"/metrics", metrics},
    {.path = "/lora-adapters", .status = list_adapters, .work = scale_adapters, .list_name = "lora"},
    {"/slots", list_slots},
    {"/slots/", nullptr, act_on_slot},
    {"/completion", nullptr, complete},
    {"/completions", nullptr, complete},
    {"/infill", nullptr, infill},
    {"/v1/completions", nullptr, complete_text},
    {"/chat/completions", nullptr, complete_chat},
    {"/v1/chat/completions", nullptr, complete_chat},
    {"/chat/completions/input_tokens", nullptr, count_chat_tokens},
    {"/v1/chat/completions/input_tokens", nullptr, count_chat_tokens},
    {"/responses", nullptr, create_response},
    {"/v1/responses", nullptr, create_response},
    {"/v1/messages", nullptr, create_message},
    {"/v1/messages/count_tokens", nullptr, count_message_tokens},
    {"/tokenize", nullptr, tokenize},
    {"/detokenize", nullptr, detokenize},
    {"/apply-template", nullptr, apply_template},
    {"/embedding", nullptr, embed},
    {"/embeddings", nullptr, embed},
    {"/v1/embeddings", nullptr, embed_for_openai},
    {"/rerank", nullptr, rerank},
    {"/reranking", nullptr, rerank},
    {"/v1/rerank", nullptr, rerank},
    {"/v1/reranking", nullptr, rerank},
};

const Entry* find_route(std::string_view path) {
  const Entry* found = std::ranges::find_if(kRoutes, [&](const Entry& entry) {
    return entry.is_folder() ? path.starts_with(entry.path) : path == entry.path;
  });
  return found == std::end(kRoutes) ? nullptr : found;
}

std::unique_ptr<Answer> run(const Entry& entry, Service& service, uint64_t owner, const HttpRequest& request,
                            const Wake& wake) try {
  const JsonLimits limits{.values = service.engine.memory_plan().buffers / kValueBytes, .depth = kMaxNesting};
  const bool needs_no_body = (entry.works_on_get || entry.is_folder()) && request.body.empty();
  jinja::Value body =
      from_json(needs_no_body ? "{}" : request.body, jinja::Origin::kCaller, "the request's body", limits);
  if (!entry.list_name.empty()) body = jinja::Value(jinja::Dict{{jinja::Value::string(entry.list_name), body}});
  return entry.work({service, request, owner, Fields(body, ""), wake});
} catch (const std::exception& failure) {
  return ready_answer(error_output(failure));
}

}  // namespace

void Router::route(const HttpRequest& head, Admission& admission) const {
  admission.headers = check_browser(guard_, head);
  if (head.method == "OPTIONS") {
    admission.output = {.type = "text/plain"};
    return;
  }
  Service* service = service_;
  if (service == nullptr) throw HttpError(503, "Loading model");
  const Entry* entry = head.path.starts_with(prefix_) ? find_route(head.path.substr(prefix_.size())) : nullptr;
  const uint64_t owner = entry != nullptr && !entry->needs_key ? 0 : authenticate(guard_, head);
  if (entry == nullptr) throw HttpError(404, fmt::format("there is no route {:.100}", head.path));
  const bool is_get = head.method == "GET" || head.method == "HEAD";
  if (is_get ? !entry->takes_get() : head.method != "POST" || !entry->takes_post()) {
    const char* method = !entry->takes_post() ? "GET" : entry->takes_get() ? "GET, POST" : "POST";
    admission.headers.emplace_back("Allow", method);
    throw HttpError(405, fmt::format("{} takes {}, not {:.20}", entry->path, method, head.method));
  }
  if (is_get && entry->status != nullptr) {
    admission.output = entry->status(*service, head, owner);
    return;
  }
  admission.work = [entry, service, owner](const HttpRequest& whole, const Wake& wake) {
    return run(*entry, *service, owner, whole, wake);
  };
}

Admission Router::admit(const HttpRequest& head) {
  Admission admission;
  try {
    route(head, admission);
  } catch (const std::exception& failure) {
    admission.output = error_output(failure);
  }
  return admission;
}

Output Router::refusal(int status, const std::string& message) { return error_output(HttpError(status, message)); }

}  // namespace khipu::server
