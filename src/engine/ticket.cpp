#include "engine/ticket.h"

#include "base/bytes.h"

namespace khipu {
namespace {

constexpr size_t kMostUnreadBytes = 256 * kKiB;

size_t weight_of(const ReplyEvent& event) {
  return sizeof event + (event.odds ? event.odds->best.size() * sizeof(TokenOdds::Entry) : 0);
}

}  // namespace

Ticket::Ticket(std::function<void()> wake_engine, std::function<void()> on_event)
    : wake_engine_(std::move(wake_engine)), on_event_(std::move(on_event)) {}

std::optional<ReplyEvent> Ticket::next(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  if (patience.count() > 0) pushed_.wait_for(lock, patience, [this] { return !events_.empty(); });
  if (events_.empty()) return std::nullopt;
  ReplyEvent event = std::move(events_.front());
  events_.pop_front();
  weight_ -= weight_of(event);
  const bool caught_up = weight_ < kMostUnreadBytes / 4 && stalled_.exchange(false);
  lock.unlock();
  if (caught_up) wake_engine_();
  return event;
}

void Ticket::cancel() {
  cancelled_ = true;
  wake_engine_();
}

void Ticket::push(ReplyEvent event) {
  {
    const std::lock_guard lock(mutex_);
    weight_ += weight_of(event);
    if (weight_ > kMostUnreadBytes) stalled_ = true;
    events_.push_back(std::move(event));
  }
  pushed_.notify_all();
  if (on_event_) on_event_();
}

}  // namespace khipu
