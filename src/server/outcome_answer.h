// An answer that waits for one of the engine's operations.
#pragma once

#include "server/errors.h"
#include "server/service.h"

namespace khipu::server {

class OutcomeAnswer final : public Answer {
 public:
  // Gives the answer's pieces, one for each call, if the operation has not failed.
  using Writer = std::function<Output(Outcome&)>;

  OutcomeAnswer(const Call& call, Writer write) : write_(std::move(write)) { outcome_->on_done = call.wake; }
  ~OutcomeAnswer() override { outcome_->cancelled = true; }

  const std::shared_ptr<Outcome>& outcome() const { return outcome_; }

  std::optional<Output> poll(bool /*quiet*/) override {
    if (!outcome_->done) return std::nullopt;
    return outcome_->failure.empty() ? write_(*outcome_) : error_output(Error(outcome_->failure));
  }

 private:
  std::shared_ptr<Outcome> outcome_ = std::make_shared<Outcome>();
  Writer write_;
};

}  // namespace khipu::server
