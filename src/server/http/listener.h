// HTTP/1.1 on a port. One thread moves all bytes, so no request waits for another's connection.
#pragma once

#include <chrono>

#include "base/bytes.h"
#include "server/http/exchange.h"

namespace khipu::server {

struct ListenerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0: any that is free
  // For a request's head, for its body, and for the client to take each piece of the answer.
  std::chrono::seconds timeout{60};
  std::chrono::seconds quiet{3};  // see Answer::poll
};

class Listener {
 public:
  static constexpr size_t kMaxConnections = 1000;
  static constexpr size_t kMaxHeadBytes = 16 * kKiB;
  // Requests wait before their bodies are read while those under way have this many times the largest body.
  static constexpr size_t kBodiesAtOnce = 4;

  // It serves at once. Throws if the address cannot be had. The handler must outlive it.
  Listener(const ListenerOptions& options, Handler& handler);
  ~Listener();

  std::string url() const;
  bool is_loopback() const;
  void set_max_body(size_t bytes);
  // Closes every connection, and calls the handler no more.
  void stop();

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace khipu::server
