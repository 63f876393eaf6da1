// llama-server's slots, for the clients that watch or save them. Here they are only labels, and hold no memory.
#pragma once

#include <mutex>
#include <vector>

#include "base/token.h"
#include "server/json_text.h"

namespace khipu::server {

// Any thread may call it. An owner sees only what it left in a slot itself.
class Slots {
 public:
  struct Slot {
    int requests = 0;  // under way
    int64_t task = -1;
    uint64_t owner = 0;
    JsonText settings;
    int generated_tokens = 0;
    std::vector<Token> text;  // that the last request left in the cache
  };

  explicit Slots(int count) : slots_(count) {}

  int size() const { return static_cast<int>(slots_.size()); }
  // The one that is asked for, if `wanted` is not negative, and else the least busy.
  int take(int wanted, int64_t task, uint64_t owner, const JsonText& settings);
  void note_progress(int slot, int generated_tokens);
  void give_back(int slot);

  std::vector<Token> text(int slot, uint64_t owner) const;
  void set_text(int slot, uint64_t owner, std::vector<Token> text);

  bool all_busy() const;
  JsonText describe(uint64_t owner, int context_length, bool drafts) const;

 private:
  mutable std::mutex mutex_;
  std::vector<Slot> slots_;
};

}  // namespace khipu::server
