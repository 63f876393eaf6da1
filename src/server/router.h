// From a request's head to its route, past the guard.
#pragma once

#include <atomic>

#include "server/guard.h"

namespace khipu::server {

struct Service;
class Shelf;

class Router final : public Handler {
 public:
  // `prefix` comes before every route's path.
  Router(GuardOptions guard, std::string prefix) : guard_(std::move(guard)), prefix_(std::move(prefix)) {}

  // Until then every route answers 503. What is opened must stay until the listener has stopped.
  void open(Service& service) { service_ = &service; }
  void open(Shelf& shelf) { shelf_ = &shelf; }

  Admission admit(const HttpRequest& head) override;
  Output refusal(int status, const std::string& message) override;

 private:
  void route(const HttpRequest& head, Admission& admission) const;

  GuardOptions guard_;
  std::string prefix_;
  std::atomic<Service*> service_ = nullptr;
  std::atomic<Shelf*> shelf_ = nullptr;
};

}  // namespace khipu::server
