#include "server/errors.h"

#include "base/log.h"
#include "engine/engine.h"
#include "formats/printable.h"

namespace khipu::server {
namespace {

constexpr size_t kLongestLoggedError = 300;

int status_of(const std::exception& failure) {
  if (const auto* stated = dynamic_cast<const HttpError*>(&failure)) return stated->status;
  if (dynamic_cast<const QueueFull*>(&failure) != nullptr) return 503;
  if (dynamic_cast<const std::bad_alloc*>(&failure) != nullptr) return 503;
  return dynamic_cast<const Error*>(&failure) != nullptr ? 400 : 500;
}

const char* type_of(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 500:
      return "server_error";
    case 501:
      return "not_supported_error";
    case 503:
      return "unavailable_error";
    default:
      return "invalid_request_error";
  }
}

}  // namespace

Output error_output(const std::exception& failure) {
  const int status = status_of(failure);
  const auto* too_long = dynamic_cast<const PromptTooLong*>(&failure);
  JsonText error = JsonText::object({{"code", status},
                                     {"message", failure.what()},
                                     {"type", too_long != nullptr ? "exceed_context_size_error" : type_of(status)}});
  if (too_long != nullptr) error.add("n_prompt_tokens", too_long->prompt_tokens).add("n_ctx", too_long->context_length);
  // Clients poll for these two.
  const LogLevel level = status == 404 || status == 503 ? LogLevel::kDebug : LogLevel::kInfo;
  log_line(level, fmt::format("refused with {}: {}", status, printable(failure.what(), kLongestLoggedError)));
  return {JsonText::object({{"error", error}, {"type", "error"}}).text(), status};
}

}  // namespace khipu::server
