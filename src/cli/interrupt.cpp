#include "cli/interrupt.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>

#include "base/error.h"

namespace khipu {
namespace {

std::atomic<bool> pending = false;
std::atomic<bool> resumed = false;
// The signal may reach any thread, and at any moment before a wait begins, so it wakes the reader through this.
int wake_up = -1;

void note_signal(int number) {
  if (number == SIGCONT) {
    resumed = true;
  } else if (pending.exchange(true)) {
    _exit(128 + SIGINT);
  }
  eventfd_write(wake_up, 1);
}

}  // namespace

void catch_interrupts() {
  wake_up = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  struct sigaction action = {};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  if (wake_up < 0 || sigaction(SIGINT, &action, nullptr) != 0 || sigaction(SIGCONT, &action, nullptr) != 0) {
    fail("cannot catch Ctrl-C: {}", errno_text());
  }
}

bool interrupt_pending() { return pending; }

bool take_interrupt() { return pending.exchange(false); }

std::optional<char> read_input_byte(const std::function<void()>& on_resume) {
  while (!pending) {
    if (resumed.exchange(false) && on_resume) on_resume();
    pollfd sources[] = {{STDIN_FILENO, POLLIN, 0}, {wake_up, POLLIN, 0}};
    if (poll(sources, 2, -1) < 0 && errno != EINTR) return std::nullopt;
    if (eventfd_t count = 0; sources[1].revents != 0) {
      eventfd_read(wake_up, &count);
    } else if (char byte = 0; sources[0].revents != 0) {
      return read(STDIN_FILENO, &byte, 1) == 1 ? std::optional(byte) : std::nullopt;
    }
  }
  return std::nullopt;
}

}  // namespace khipu
