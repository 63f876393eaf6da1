// The way from an engine to whoever waits for one reply.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "engine/reply.h"

namespace khipu {

// Any thread may use it, also after its engine has gone. A reply whose events are not taken is paused.
class Ticket {
 public:
  // `on_event` may be empty.
  Ticket(std::function<void()> wake_engine, std::function<void()> on_event);

  // Nothing if there is no event within `patience`. The end is the last.
  std::optional<ReplyEvent> next(std::chrono::milliseconds patience = {});
  // The reply ends within a step. What has been read stays in the cache.
  void cancel();

  // For the engine.
  void push(ReplyEvent event);
  bool cancelled() const { return cancelled_; }
  bool stalled() const { return stalled_; }

 private:
  std::function<void()> wake_engine_, on_event_;
  std::mutex mutex_;
  std::condition_variable pushed_;
  std::deque<ReplyEvent> events_;
  size_t weight_ = 0;
  std::atomic<bool> cancelled_ = false, stalled_ = false;
};

}  // namespace khipu
