#include "hub/online/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <exception>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"

namespace khipu {
namespace {

constexpr long kConnectSeconds = 15;
constexpr long kMaxRedirects = 10;
constexpr std::array kHopeless = {CURLE_UNSUPPORTED_PROTOCOL, CURLE_URL_MALFORMAT, CURLE_TOO_MANY_REDIRECTS,
                                  CURLE_PEER_FAILED_VERIFICATION, CURLE_SSL_CACERT_BADFILE};

struct Transfer {
  CURL* curl;
  const HttpRequest& request;
  uint64_t received = 0;
  bool refused = false;  // the body is an error page
  std::exception_ptr thrown;
};

long status_of(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

size_t receive(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  const long status = status_of(transfer.curl);
  transfer.refused = status != 200 && status != 206;
  if (transfer.refused) return CURL_WRITEFUNC_ERROR;
  try {
    transfer.request.on_body({data, size}, (status == 206 ? transfer.request.first_byte : 0) + transfer.received);
  } catch (...) {
    transfer.thrown = std::current_exception();  // it must not unwind through C
    return CURL_WRITEFUNC_ERROR;
  }
  transfer.received += size;
  return size;
}

// How long a transfer may be silent. A mirror that fetches a file on its first request can need minutes.
long stall_seconds() {
  constexpr long kDefault = 30;
  constexpr long kLongest = 3600;
  const long chosen = std::strtol(environment("HF_HUB_DOWNLOAD_TIMEOUT").c_str(), nullptr, 10);
  return chosen > 0 ? std::min(chosen, kLongest) : kDefault;
}

// 0 is no limit.
long milliseconds_until(const Deadline& deadline) {
  if (!deadline) return 0;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline - std::chrono::steady_clock::now());
  return std::max<long>(left.count(), 1);
}

}  // namespace

Http::Http(const std::string& token) : curl_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  if (curl == nullptr) fail("cannot start libcurl");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "khipu/" KHIPU_VERSION);
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stall_seconds());
  // Otherwise a timeout still waits for a name lookup that hangs.
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, static_cast<long>(512 * kKiB));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  if (const std::string certificates = environment("SSL_CERT_FILE"); !certificates.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, certificates.c_str());
  }
  if (!token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.c_str());
  }
}

HttpResult Http::get(const HttpRequest& request) {
  CURL* curl = curl_.get();
  Transfer transfer{curl, request};
  std::array<char, CURL_ERROR_SIZE> details = {};
  const std::string range = fmt::format("{}-", request.first_byte);
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_RANGE, request.first_byte == 0 ? nullptr : range.c_str());
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, milliseconds_until(request.deadline));
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, details.data());
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);

  HttpResult result{.status = status_of(curl), .timed_out = code == CURLE_OPERATION_TIMEDOUT};
  result.hopeless = std::ranges::count(kHopeless, code) > 0;
  if (code != CURLE_OK && !transfer.refused) {
    result.failure = details[0] != '\0' ? details.data() : curl_easy_strerror(code);
  }
  log_debug("GET {}: {} {}", request.url, result.status, result.failure);
  return result;
}

std::string Http::header(const char* name) const {
  curl_header* found = nullptr;
  if (curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &found) != CURLHE_OK) return "";
  std::string value = found->value;
  std::ranges::replace_if(
      value, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return value;
}

std::string escape_url_path(const std::string& path) {
  std::string escaped;
  for (const std::filesystem::path& part : std::filesystem::path(path)) {
    const std::unique_ptr<char, void (*)(void*)> text(curl_easy_escape(nullptr, part.c_str(), 0), curl_free);
    if (!text) throw std::bad_alloc();
    escaped += fmt::format("{}{}", escaped.empty() ? "" : "/", text.get());
  }
  return escaped;
}

}  // namespace khipu
