#pragma once

namespace khipu {

// The best that a device can do, each as a rate per second.
struct Limits {
  double bytes = 0;  // read from its memory
  double multiply_adds = 0;
  const char* operands = "int8";  // of those
};

}  // namespace khipu
