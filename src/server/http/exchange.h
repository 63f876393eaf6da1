// A request and its answer, as the routes and the listener pass them to each other.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace khipu::server {

struct HttpRequest {
  using Names = std::map<std::string, std::string, std::less<>>;

  std::string method;
  std::string path;
  Names query;
  Names headers;  // in lower case
  std::string body;

  // Empty if it is not there.
  std::string header(std::string_view name) const;
  std::string parameter(std::string_view name) const;
};

// Sets `path` and `query` from "/slots/0?action=save".
void set_target(HttpRequest& request, std::string_view target);

using Headers = std::vector<std::pair<std::string, std::string>>;

// An answer, or a piece of one. Only the first piece's status, type and headers count.
struct Output {
  std::string body;
  int status = 200;
  std::string type = "application/json; charset=utf-8";
  Headers headers;
  bool last = true;
};

// It is destroyed when it is complete, and at once when its client hangs up.
class Answer {
 public:
  virtual ~Answer() = default;
  // The next piece, if there is one yet. It is asked at first, when the last piece has been sent, after a wake, and,
  // with `quiet`, when nothing has been sent for a few seconds.
  virtual std::optional<Output> poll(bool quiet) = 0;
};

std::unique_ptr<Answer> ready_answer(Output output);

// Has the answer polled. Any thread may call it, at any time while the listener exists.
using Wake = std::function<void()>;

// What is to become of a request whose head has been read. It has either an output or work.
struct Admission {
  Headers headers;  // for the answer, whatever it is
  std::optional<Output> output;
  std::function<std::unique_ptr<Answer>(const HttpRequest& whole, const Wake& wake)> work;  // on a worker's thread
};

// Neither call may throw or take long.
class Handler {
 public:
  virtual ~Handler() = default;
  virtual Admission admit(const HttpRequest& head) = 0;
  // For a request that breaks the rules or the limits of the listener.
  virtual Output refusal(int status, const std::string& message) = 0;
};

}  // namespace khipu::server
