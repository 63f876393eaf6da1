// Who may use the server. Without a key, what keeps web pages out is their Origin, and the Host by which they came.
#pragma once

#include <cstdint>

#include "server/http/exchange.h"

namespace khipu::server {

struct GuardOptions {
  std::vector<std::string> keys;
  std::vector<std::string> origins;  // as a browser sends them; "*" for all, "localhost" for this machine's
  std::vector<std::string> hosts;    // names of the server beside the usual ones; "*" for all
  std::string methods = "GET, POST, DELETE, OPTIONS";
  std::string headers = "*";
  bool credentials = true;
};

// Throws an HttpError unless the request's Host and Origin are allowed. Gives the headers that tell a browser so.
Headers check_browser(const GuardOptions& options, const HttpRequest& request);

// The owner that the request's key stands for. Throws an HttpError if it has none of the keys.
uint64_t authenticate(const GuardOptions& options, const HttpRequest& request);

}  // namespace khipu::server
