// GET over libcurl, with redirects and a connection that is kept between requests.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace khipu {

using Deadline = std::optional<std::chrono::steady_clock::time_point>;

struct HttpRequest {
  std::string url;
  uint64_t first_byte = 0;
  Deadline deadline;
  // Gets the body of a successful answer in pieces, each with its place in the whole file. A server may ignore
  // `first_byte`, and then the first place is 0. What it throws passes to the caller of get().
  std::function<void(std::string_view bytes, uint64_t place)> on_body;
};

struct HttpResult {
  long status = 0;
  std::string failure;  // why the exchange broke off; empty if it did not
  bool timed_out = false;
  bool hopeless = false;  // the failure will not pass: a bad URL, redirect or certificate

  bool succeeded() const { return failure.empty() && (status == 200 || status == 206); }
};

class Http {
 public:
  // The token goes only to the scheme, host and port of a request's URL, not to where it is redirected.
  explicit Http(const std::string& token);

  HttpResult get(const HttpRequest& request);
  // Of the last answer. Empty if it has none. Characters other than printable ASCII become '?'.
  std::string header(const char* name) const;

 private:
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// Percent-encodes all but the slashes.
std::string escape_url_path(const std::string& path);

}  // namespace khipu
