#include "server/guard.h"

#include <arpa/inet.h>

#include <algorithm>

#include "memory/digest.h"
#include "server/errors.h"

namespace khipu::server {
namespace {

// Nobody on the internet can make names with these endings point to a server.
constexpr std::string_view kPrivateEndings[] = {".localhost", ".local", ".internal", ".home.arpa", ".lan"};

std::string lowered(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

// "[::1]:80" has the name "::1".
std::string name_of(std::string_view authority) {
  if (authority.starts_with('[')) return std::string(authority.substr(1, authority.find(']') - 1));
  return std::string(authority.substr(0, authority.find(':')));
}

bool lists(const std::vector<std::string>& allowed, std::string_view name) {
  return std::ranges::any_of(allowed, [&](const std::string& one) { return one == "*" || lowered(one) == name; });
}

// A page can have its own name resolved to this server, and is then of the same origin. That takes a public name.
bool is_allowed_host(const GuardOptions& options, const std::string& name) {
  in6_addr address{};
  return name.find('.') == std::string::npos || inet_pton(AF_INET, name.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, name.c_str(), &address) == 1 || lists(options.hosts, name) ||
         std::ranges::any_of(kPrivateEndings, [&](std::string_view ending) { return name.ends_with(ending); });
}

bool is_allowed_origin(const GuardOptions& options, const std::string& origin, const std::string& authority) {
  if (options.origins.empty()) return !options.keys.empty();
  const std::string name = name_of(authority);
  const bool is_local = name == "localhost" || name == "127.0.0.1" || name == "::1";
  return lists(options.origins, origin) || (is_local && lists(options.origins, "localhost"));
}

// Its time depends only on the length of what was given.
bool is_same_secret(std::string_view given, std::string_view key) {
  volatile size_t difference = given.size() ^ key.size();
  for (size_t index = 0; index < given.size(); ++index) {
    difference = difference | static_cast<unsigned char>(given[index] ^ key[index % key.size()]);
  }
  return difference == 0;
}

}  // namespace

Headers check_browser(const GuardOptions& options, const HttpRequest& request) {
  const std::string host = lowered(request.header("host"));
  if (options.keys.empty() && !is_allowed_host(options, name_of(host))) {
    throw HttpError(403, fmt::format("a server without a key does not answer to the Host \"{0:.80}\": start it with "
                                     "--api-key, or with --allow-host {0:.80}",
                                     name_of(host)));
  }
  const std::string origin = lowered(request.header("origin"));
  const size_t scheme = origin.find("://");
  const std::string authority = scheme == std::string::npos ? "" : origin.substr(scheme + 3);
  if (origin.empty() || (!host.empty() && authority == host)) return {};
  if (!is_allowed_origin(options, origin, authority)) {
    if (!options.keys.empty()) return {{"Vary", "Origin"}};
    throw HttpError(403, fmt::format("a server without a key does not answer pages of the Origin \"{0:.80}\": start it "
                                     "with --api-key, or with --cors-origins {0:.80}",
                                     origin));
  }
  Headers headers = {{"Access-Control-Allow-Origin", request.header("origin")}, {"Vary", "Origin"}};
  if (options.credentials) headers.emplace_back("Access-Control-Allow-Credentials", "true");
  if (request.method != "OPTIONS") return headers;
  // To a browser, "*" does not stand for Authorization.
  const std::string asked = request.header("access-control-request-headers");
  headers.emplace_back("Access-Control-Allow-Headers",
                       options.headers == "*" && !asked.empty() ? asked : options.headers);
  headers.emplace_back("Access-Control-Allow-Methods", options.methods);
  return headers;
}

uint64_t authenticate(const GuardOptions& options, const HttpRequest& request) {
  if (options.keys.empty()) return 0;
  constexpr std::string_view kScheme = "bearer ";
  std::string bearer = request.header("authorization");
  if (lowered(bearer.substr(0, kScheme.size())) == kScheme) bearer.erase(0, kScheme.size());
  const std::string* found = nullptr;
  for (const std::string& given : {request.header("x-api-key"), bearer}) {
    for (const std::string& key : options.keys) found = is_same_secret(given, key) ? &key : found;
  }
  if (found == nullptr) throw HttpError(401, "Invalid API Key");
  return digest_bytes(std::as_bytes(std::span(*found)));
}

}  // namespace khipu::server
