#include "jinja/budget.h"

#include <limits>
#include <utility>

#include "base/error.h"

namespace khipu::jinja {
namespace {

constexpr int kMaxRecursion = 1000;

thread_local uint64_t steps_left = std::numeric_limits<uint64_t>::max();
thread_local int recursion = 0;

}  // namespace

Budget::Budget(uint64_t steps) : outer_steps_(std::exchange(steps_left, steps)) {}
Budget::~Budget() { steps_left = outer_steps_; }

void spend(uint64_t steps) {
  if (steps > steps_left) fail("the template takes too many steps or too much memory");
  steps_left -= steps;
}

Recursion::Recursion() {
  if (recursion == kMaxRecursion) fail("the template recurses too deeply");
  ++recursion;
}

Recursion::~Recursion() { --recursion; }

}  // namespace khipu::jinja
