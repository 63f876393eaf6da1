// From a request's head to its route, past the guard.
#pragma once

#include <atomic>

#include "server/guard.h"

namespace khipu::server {

struct Service;

class Router final : public Handler {
 public:
  // `prefix` comes before every route's path.
  Router(GuardOptions guard, std::string prefix) : guard_(std::move(guard)), prefix_(std::move(prefix)) {}

  // Until then every route answers 503. The service must stay until the listener has stopped.
  void open(Service& service) { service_ = &service; }

  Admission admit(const HttpRequest& head) override;
  Output refusal(int status, const std::string& message) override;

 private:
  void route(const HttpRequest& head, Admission& admission) const;

  GuardOptions guard_;
  std::string prefix_;
  std::atomic<Service*> service_ = nullptr;
};

}  // namespace khipu::server
