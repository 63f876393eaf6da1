// The fixed records of a saved state. docs/saved-states.md describes them, and users' files hold them.
#pragma once

#include <array>
#include <cstdint>

#include "memory/saved_state.h"

namespace khipu {

inline constexpr std::array<char, 8> kSavedStateMagic = {'K', 'H', 'I', 'P', 'U', 'S', 'T', 'A'};
// Runs of saved rows start at a multiple of this.
inline constexpr uint32_t kSavedRowUnit = 64;
static_assert(kSavedRowUnit % kPageRows == 0, "restoring fills whole pages");

struct SavedHeader {
  std::array<char, 8> magic = kSavedStateMagic;
  uint32_t version = kSavedStateVersion;
  SavedPart part = SavedPart::kWhole;
  uint64_t bytes = 0;  // of the whole state, with its checksum
  StateIdentity identity;
  uint64_t sequences = 0;
};
static_assert(sizeof(SavedHeader) == 48);

struct SavedSequence {
  int32_t id = 0;
  uint32_t length = 0;
  uint64_t digest = 0;  // of all its rows
  uint64_t source_digest = 0;
  uint32_t source_rows = 0;
  int32_t base = -1;  // the id of an earlier sequence that has the rows before the saved ones; not for windows
};
static_assert(sizeof(SavedSequence) == 32);

inline bool saves_table(SavedPart part, const Table& table) {
  return part == SavedPart::kWhole || table.retention != Window{};
}

}  // namespace khipu
