#include "hub/online/remote.h"

#include <algorithm>
#include <thread>

#include "base/files.h"
#include "base/log.h"
#include "hub/cache.h"
#include "hub/online/update.h"

namespace khipu {
namespace {

constexpr size_t kMaxAnswerBytes = 64 * kMiB;
constexpr int kMaxPages = 1000;  // the hub lists 1,000 entries a page
constexpr size_t kMaxFiles = 1'000'000;
constexpr int kMaxRetries = 4;
constexpr std::chrono::milliseconds kFirstPause{200};
constexpr long kMaxRetryAfterSeconds = 60;

std::string find_endpoint() {
  for (const char* variable : {"MODEL_ENDPOINT", "HF_ENDPOINT"}) {
    const std::string endpoint = environment(variable);
    if (endpoint.empty()) continue;
    if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
      fail("{} must start with https:// or http://", variable);
    }
    return endpoint.substr(0, endpoint.find_last_not_of("/ \r\n") + 1);
  }
  return "https://huggingface.co";
}

std::string find_token(std::string token) {
  if (token.empty()) token = environment("HF_TOKEN");
  if (token.empty()) {
    std::filesystem::path saved = environment("HF_TOKEN_PATH");
    if (saved.empty()) saved = hub_home_folder() / "token";
    std::error_code unreadable;
    if (std::filesystem::is_regular_file(saved, unreadable)) token = read_file(saved, kMiB);
    if (token.starts_with("\xEF\xBB\xBF")) token.erase(0, 3);
  }
  constexpr const char* kBlanks = " \t\r\n";
  token.erase(token.find_last_not_of(kBlanks) + 1).erase(0, token.find_first_not_of(kBlanks));
  if (std::ranges::any_of(token, [](char letter) { return letter <= ' ' || letter > '~'; })) {
    fail("the Hugging Face token holds a blank or a character that is not ASCII: copy it again");
  }
  return token;
}

// Of `<https://host/path?cursor=x>; rel="next"`, the "?cursor=x". Mirrors pass on links to the hub itself, and
// following those would leave the endpoint, with the token.
std::string next_page_query(const std::string& links) {
  const size_t relation = links.find("rel=\"next\"");
  if (relation == std::string::npos) return "";
  const size_t end = links.rfind('>', relation);
  const size_t start = links.find('?', links.rfind('<', relation));
  if (end == std::string::npos || start > end) fail("cannot follow the hub's link to more files: {}", links);
  return links.substr(start, end - start);
}

}  // namespace

Remote::Remote(std::string repository, const std::string& token)
    : repository_(std::move(repository)), endpoint_(find_endpoint()), token_(find_token(token)), http_(token_) {}

std::string Remote::newest_commit(const Deadline& deadline) {
  const std::string url = fmt::format("{}/api/models/{}/revision/main", endpoint_, repository_);
  return parse_commit(get_text(url, deadline), url);
}

std::vector<RepositoryFile> Remote::list_files(const std::string& commit, const Deadline& deadline) {
  const std::string url = fmt::format("{}/api/models/{}/tree/{}", endpoint_, repository_, commit);
  std::vector<RepositoryFile> files;
  std::string query = "?recursive=true&expand=false";
  for (int page = 0; !query.empty(); ++page) {
    if (page == kMaxPages || files.size() > kMaxFiles)
      fail("{} lists more than {} files or {} pages", url, kMaxFiles, kMaxPages);
    std::ranges::move(parse_tree(get_text(url + query, deadline), url), std::back_inserter(files));
    query = next_page_query(http_.header("Link"));
  }
  return files;
}

void Remote::read(const std::string& commit, const RepositoryFile& file, uint64_t first_byte,
                  const std::function<void(std::string_view, uint64_t)>& on_body) {
  const std::string url =
      fmt::format("{}/{}/resolve/{}/{}", endpoint_, repository_, commit, escape_url_path(file.path));
  uint64_t next = first_byte;
  uint64_t furthest = first_byte;
  const auto pass_on = [&](std::string_view bytes, uint64_t place) {
    on_body(bytes, place);
    next = place + bytes.size();
  };
  for (int failures = 0; next < file.bytes; ++failures) {
    HttpResult result = http_.get({.url = url, .first_byte = next, .on_body = pass_on});
    if (next == file.bytes) break;
    if (result.succeeded()) result.failure = fmt::format("it ended after {} of {} bytes", next, file.bytes);
    if (next > furthest) failures = 0;
    furthest = std::max(furthest, next);
    if (!wait_to_retry(result, failures))
      fail_request(result, fmt::format("download {} of {}", file.path, repository_));
  }
}

std::string Remote::get_text(const std::string& url, const Deadline& deadline) {
  for (int failures = 0;; ++failures) {
    std::string text;
    const auto append = [&](std::string_view bytes, uint64_t /*place*/) {
      if (text.size() > kMaxAnswerBytes) fail("the answer of {} is over {}", url, format_bytes(kMaxAnswerBytes));
      text += bytes;
    };
    const HttpResult result = http_.get({.url = url, .deadline = deadline, .on_body = append});
    if (result.succeeded()) return text;
    if (deadline || result.timed_out || !wait_to_retry(result, failures)) fail_request(result, "list " + repository_);
  }
}

bool Remote::wait_to_retry(const HttpResult& result, int failures) const {
  const bool passing = !result.failure.empty() || result.status == 408 || result.status == 429 || result.status >= 500;
  if (!passing || result.hopeless || failures == kMaxRetries) return false;
  const long asked = std::strtol(http_.header("Retry-After").c_str(), nullptr, 10);
  if (asked > kMaxRetryAfterSeconds) return false;
  if (asked > 0) log_info("{} asks to wait {} s", endpoint_, asked);
  std::this_thread::sleep_for(asked > 0 ? std::chrono::seconds(asked) : kFirstPause * (1 << failures));
  return true;
}

void Remote::fail_gated() const {
  fail("{0} is gated: accept its terms at {1}/{0}{2}", repository_, endpoint_,
       token_.empty() ? ", and set HF_TOKEN to a token of that account"
                      : " with the account that your token belongs to");
}

void Remote::fail_request(const HttpResult& result, const std::string& attempted) const {
  if (result.hopeless) fail("cannot {} from {}: {}", attempted, endpoint_, result.failure);
  if (!result.failure.empty()) {
    throw HubUnreachable(fmt::format("cannot {} from {}: {}", attempted, endpoint_, result.failure));
  }
  const std::string code = http_.header("X-Error-Code");
  const std::string message = http_.header("X-Error-Message");
  if (code == "GatedRepo") fail_gated();
  // To strangers, the hub answers 401 for private and missing repositories alike.
  if (result.status == 401 && token_.empty()) {
    fail("{} does not exist on {}, or is private: check the name, or set HF_TOKEN", repository_, endpoint_);
  }
  if (code == "RepoNotFound") {
    fail("{} does not exist on {}{}: check the name", repository_, endpoint_,
         token_.empty() ? "" : ", or your token may not read it");
  }
  if (result.status == 401) {
    fail("{} refused the token: check --hf-token, HF_TOKEN or the one saved by `hf auth login`", endpoint_);
  }
  const char* meaning = result.status == 403   ? " (access is denied)"
                        : result.status == 404 ? " (it does not exist there)"
                        : result.status == 429 ? " (too many requests: try again later)"
                                               : "";
  fail("cannot {} from {}: HTTP status {}{}{}", attempted, endpoint_, result.status, meaning,
       message.empty() ? "" : ": " + message);
}

}  // namespace khipu
