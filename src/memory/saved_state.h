// Sequences as bytes, in the format of docs/saved-states.md.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "memory/sequence.h"

namespace khipu {

inline constexpr uint32_t kSavedStateVersion = 1;

// Digests of what rows depend on. A state is restored only where both are equal.
struct StateIdentity {
  uint64_t model = 0;
  uint64_t settings = 0;
};

enum class SavedPart : uint32_t {
  kWhole,
  kUnrecoverable  // windows and the recurrent state: what cutting a longer sequence cannot bring back
};

// Sequences by their callers' ids.
using SequenceViews = std::map<int, const Sequence*>;

size_t saved_size(const SequenceViews& sequences, SavedPart part);

// Hands `write` saved_size() bytes, in pieces. Marks are not saved.
void save_state(const SequenceViews& sequences, SavedPart part, StateIdentity identity,
                const std::function<void(std::span<const std::byte>)>& write);

struct RestoreOptions {
  StateIdentity identity;
  SavedPart part = SavedPart::kWhole;
  int max_length = 0;  // of a sequence
  // For kUnrecoverable: the sequence that starts with the tokens saved under `id`, or null. It gives the other rows.
  std::function<const Sequence*(int id)> longer;
};

// New sequences under their saved ids. Throws an Error that names the cause. `bytes` may go on after the state.
struct RestoredState {
  std::map<int, Sequence> sequences;
  size_t bytes = 0;  // that the state took
};
RestoredState restore_state(std::span<const std::byte> bytes, Memory& memory, const RestoreOptions& options);

}  // namespace khipu
