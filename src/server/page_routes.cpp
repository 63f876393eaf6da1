// The web page, and the picture of the cache that it draws.
#include <algorithm>

#include "server/outcome_answer.h"
#include "server/page_files.h"
#include "server/routes.h"

namespace khipu::server {
namespace {

// Even if a model's text became markup, it could run nothing and load nothing.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'self'";

const char* type_of(std::string_view name) {
  return name.ends_with(".html")  ? "text/html; charset=utf-8"
         : name.ends_with(".css") ? "text/css; charset=utf-8"
         : name.ends_with(".svg") ? "image/svg+xml"
                                  : "text/javascript; charset=utf-8";
}

Output file_output(const Service& service, std::string_view name) {
  if (!service.options.page) throw HttpError(404, "the web page is turned off by --no-ui");
  const std::span<const PageFile> files = page_files();
  const auto file = std::ranges::find(files, name, &PageFile::name);
  if (file == files.end()) throw HttpError(404, fmt::format("the web page has no file {:.100}", name));
  return {std::string(file->bytes),
          200,
          type_of(name),
          {{"Content-Security-Policy", kPolicy}, {"X-Content-Type-Options", "nosniff"}, {"Cache-Control", "no-cache"}}};
}

JsonText describe(const Cord& cord) {
  const auto place = [](bool in_memory) { return in_memory ? "ram" : "disk"; };
  JsonText knots = JsonText::array();
  for (const Cord::Knot& knot : cord.knots) {
    knots.push(JsonText::object({{"at", knot.place}, {"place", place(knot.in_memory)}}));
  }
  return JsonText::object({{"parent", cord.parent < 0 ? JsonText() : cord.parent},
                           {"start", cord.start},
                           {"end", cord.end},
                           {"place", place(cord.in_memory)},
                           {"on_disk", cord.on_disk},
                           {"in_use", cord.in_use},
                           {"knots", knots}});
}

JsonText describe_memory(const MemoryPlan& plan, const EngineStats& stats) {
  return JsonText::object({{"limit", plan.limit},
                           {"weights", plan.weights},
                           {"working", plan.in_use + plan.scratch + plan.buffers},
                           {"cache", stats.cache_bytes},
                           {"mapped_weights", plan.mapped_weights}});
}

}  // namespace

Output page(Service& service, const HttpRequest& /*request*/, uint64_t /*owner*/) {
  return file_output(service, "index.html");
}

Output page_file(Service& service, const HttpRequest& request, uint64_t /*owner*/) {
  return file_output(service, std::string_view(request.path).substr(request.path.rfind('/') + 1));
}

// The page's addresses are relative, so its own must end with a slash.
Output lead_to_page(Service& /*service*/, const HttpRequest& request, uint64_t /*owner*/) {
  return {"", 307, "text/plain", {{"Location", request.path + "/"}}};
}

std::unique_ptr<Answer> show_cache(const Call& call) {
  auto answer = std::make_unique<OutcomeAnswer>(call, [&service = call.service](const Outcome& outcome) {
    JsonText cords = JsonText::array();
    for (const Cord& cord : outcome.picture.cords) cords.push(describe(cord));
    const EngineStats stats = service.engine.stats();
    const JsonText disk = JsonText::object({{"limit", service.engine.disk_limit()}, {"used", stats.disk_bytes}});
    return json_output(JsonText::object({{"memory", describe_memory(service.engine.memory_plan(), stats)},
                                         {"disk", disk},
                                         {"resumes_anywhere", !service.model.network().memory.forgets()},
                                         {"complete", outcome.picture.is_whole},
                                         {"cords", cords}}));
  });
  call.service.engine.picture_cache(call.service.cache_owner(call.owner), answer->outcome());
  return answer;
}

}  // namespace khipu::server
