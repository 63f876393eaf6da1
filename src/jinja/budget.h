// A template comes with a downloaded file, so all that it does is metered.
//
// The meter belongs to the thread. That way Text and Value charge for their own growth, and no filter can forget to.
#pragma once

#include <cstddef>
#include <cstdint>

namespace khipu::jinja {

// Meters this thread while it lives. A step is one node evaluated, one item of a list, or 16 bytes of text read or
// written, so the steps bound memory as well as time.
class Budget {
 public:
  explicit Budget(uint64_t steps);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

 private:
  uint64_t outer_steps_;
};

// Both throw when the budget runs out. Call them before the work or the allocation.
void spend(uint64_t steps);
inline void spend_bytes(size_t bytes) { spend(1 + bytes / 16); }

// One level of recursion. Throws long before the stack is full.
class Recursion {
 public:
  Recursion();
  Recursion(const Recursion&) = delete;
  Recursion& operator=(const Recursion&) = delete;
  ~Recursion();
};

}  // namespace khipu::jinja
