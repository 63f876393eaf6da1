#include "server/slots.h"

#include <algorithm>

namespace khipu::server {

int Slots::take(int wanted, int64_t task, uint64_t owner, const JsonText& settings) {
  const std::lock_guard lock(mutex_);
  const auto slot =
      wanted >= 0 ? slots_.begin() + wanted % size() : std::ranges::min_element(slots_, {}, &Slot::requests);
  *slot = {slot->requests + 1, task, owner, settings};
  return static_cast<int>(slot - slots_.begin());
}

void Slots::note_progress(int slot, int generated_tokens) {
  const std::lock_guard lock(mutex_);
  slots_[slot].generated_tokens = generated_tokens;
}

void Slots::give_back(int slot) {
  const std::lock_guard lock(mutex_);
  --slots_[slot].requests;
  slots_[slot].generated_tokens = 0;
}

std::vector<Token> Slots::text(int slot, uint64_t owner) const {
  const std::lock_guard lock(mutex_);
  return slots_[slot].owner == owner ? slots_[slot].text : std::vector<Token>();
}

void Slots::set_text(int slot, uint64_t owner, std::vector<Token> text) {
  const std::lock_guard lock(mutex_);
  if (slots_[slot].owner != owner) slots_[slot] = {slots_[slot].requests, -1, owner};
  slots_[slot].text = std::move(text);
}

bool Slots::all_busy() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count(slots_, 0, &Slot::requests) == 0;
}

JsonText Slots::describe(uint64_t owner, int context_length, bool drafts) const {
  const std::lock_guard lock(mutex_);
  JsonText all = JsonText::array();
  for (int id = 0; const Slot& slot : slots_) {
    JsonText one = JsonText::object(
        {{"id", id++}, {"n_ctx", context_length}, {"speculative", drafts}, {"is_processing", slot.requests > 0}});
    if (slot.task >= 0 && slot.owner == owner) {
      const JsonText next = JsonText::object({{"has_next_token", slot.requests > 0},
                                              {"has_new_line", false},
                                              {"n_remain", -1},
                                              {"n_decoded", slot.generated_tokens}});
      one.add("id_task", slot.task).add("params", slot.settings).add("next_token", JsonText::array({next}));
    }
    all.push(one);
  }
  return all;
}

}  // namespace khipu::server
