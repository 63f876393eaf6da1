#include "server/router.h"

#include <algorithm>

#include "jinja/json.h"
#include "server/routes.h"
#include "server/shelf.h"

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
  ShelfRoute* of_shelf = nullptr;

  bool takes_get() const { return status != nullptr || works_on_get; }
  bool takes_post() const { return (work != nullptr || of_shelf != nullptr) && !works_on_get; }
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

// With several models these come first, and all other routes go to the model that the request names.
constexpr Entry kShelfRoutes[] = {
    {.path = "/health", .needs_key = false, .works_on_get = true, .of_shelf = shelf_health},
    {.path = "/v1/health", .needs_key = false, .works_on_get = true, .of_shelf = shelf_health},
    {.path = "/models", .needs_key = false, .works_on_get = true, .of_shelf = list_shelf},
    {.path = "/v1/models", .needs_key = false, .works_on_get = true, .of_shelf = list_shelf},
    {.path = "/props", .works_on_get = true, .of_shelf = shelf_properties},
    {.path = "/models/load", .of_shelf = load_model},
    {.path = "/models/unload", .of_shelf = unload_model},
};

const Entry* find_among(std::span<const Entry> routes, std::string_view path) {
  const auto found = std::ranges::find_if(routes, [&](const Entry& entry) {
    return entry.is_folder() ? path.starts_with(entry.path) : path == entry.path;
  });
  return found == routes.end() ? nullptr : &*found;
}

const Entry* find_route(const HttpRequest& head, std::string_view path, bool of_shelf) {
  const Entry* usual = find_among(kRoutes, path);
  if (!of_shelf || (path == "/props" && !head.parameter("model").empty())) return usual;
  if (const Entry* own = find_among(kShelfRoutes, path)) return own;
  // Whoever has no key must not be able to load a model.
  if (usual != nullptr && !usual->needs_key) throw HttpError(404, "the web page needs a server of one model: give -m");
  return usual;
}

bool is_get(const HttpRequest& request) { return request.method == "GET" || request.method == "HEAD"; }

bool announces_body(const HttpRequest& head) {
  return !head.header("transfer-encoding").empty() ||
         head.header("content-length").find_first_not_of('0') != std::string::npos;
}

Fields body_of(const Entry& entry, const HttpRequest& request, size_t buffers) {
  const bool needs_no_body = (is_get(request) || entry.is_folder()) && request.body.empty();
  const jinja::Value body = from_json(needs_no_body ? "{}" : request.body, jinja::Origin::kCaller, "the request's body",
                                      {.values = buffers / kValueBytes, .depth = kMaxNesting});
  return {entry.list_name.empty() ? body : jinja::Value(jinja::Dict{{jinja::Value::string(entry.list_name), body}}),
          ""};
}

std::unique_ptr<Answer> run(const Entry& entry, Service& service, uint64_t owner, const HttpRequest& request,
                            const Wake& wake) try {
  return entry.work({service, request, owner, body_of(entry, request, service.engine.memory_plan().buffers), wake});
} catch (const std::exception& failure) {
  return ready_answer(error_output(failure));
}

std::unique_ptr<Answer> run(const Entry& entry, Shelf& shelf, uint64_t owner, const HttpRequest& request,
                            const Wake& wake) try {
  const Fields body = body_of(entry, request, shelf.options().buffers);
  if (entry.of_shelf != nullptr) return ready_answer(entry.of_shelf(shelf, body));
  const std::string autoload = request.parameter("autoload");
  const HttpRequest head{request.method, request.path, request.query, request.headers};
  const auto work = [&entry, owner, head, body, wake](Service& service) {
    return is_get(head) && entry.status != nullptr ? ready_answer(entry.status(service, head, owner))
                                                   : entry.work({service, head, owner, body, wake});
  };
  return shelf.answer(body.text("model", request.parameter("model")),
                      autoload.empty() ? shelf.options().autoload : autoload == "true" || autoload == "1", work, wake);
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
  Shelf* shelf = shelf_;
  if (service == nullptr && shelf == nullptr) throw HttpError(503, "Loading model");
  const Entry* entry =
      head.path.starts_with(prefix_) ? find_route(head, head.path.substr(prefix_.size()), shelf != nullptr) : nullptr;
  const uint64_t owner = entry != nullptr && !entry->needs_key ? 0 : authenticate(guard_, head);
  if (entry == nullptr) throw HttpError(404, fmt::format("there is no route {:.100}", head.path));
  if (is_get(head) ? !entry->takes_get() : head.method != "POST" || !entry->takes_post()) {
    const char* method = !entry->takes_post() ? "GET" : entry->takes_get() ? "GET, POST" : "POST";
    admission.headers.emplace_back("Allow", method);
    throw HttpError(405, fmt::format("{} takes {}, not {:.20}", entry->path, method, head.method));
  }
  if (service != nullptr && is_get(head) && entry->status != nullptr) {
    admission.output = entry->status(*service, head, owner);
    return;
  }
  // Bodies share a budget, which whoever has no key must not be able to use up.
  if (!entry->needs_key && announces_body(head)) throw HttpError(400, fmt::format("{} takes no body", entry->path));
  admission.work = [=](const HttpRequest& whole, const Wake& wake) {
    return service != nullptr ? run(*entry, *service, owner, whole, wake) : run(*entry, *shelf, owner, whole, wake);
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
