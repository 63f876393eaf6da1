// Ctrl-C as a request to stop what is going on.
#pragma once

#include <functional>
#include <optional>

namespace khipu {

// From now on SIGINT is only noted. A second one, before the first has been taken, ends the program.
void catch_interrupts();
bool interrupt_pending();
// Whether there was one. It then counts as dealt with.
bool take_interrupt();

// Waits for the next byte of standard input, and reads no further. Nothing at its end, or if an interrupt is pending.
// `on_resume` is called when the program comes back after Ctrl-Z.
std::optional<char> read_input_byte(const std::function<void()>& on_resume = {});

}  // namespace khipu
