// For the fuzzers: whatever compiles is walked at random, and the walk must never get stuck.
#pragma once

#include <cstdlib>
#include <optional>
#include <random>

#include "grammar/automaton.h"

namespace khipu::grammar {

// The text, if it is complete within a few steps.
inline std::optional<std::string> walk(Automaton automaton, size_t seed) {
  std::minstd_rand random(seed);
  std::string text;
  Automaton::State state = automaton.start();
  while (text.size() < 60 && !automaton.may_end(state) && !automaton.awaits_token(state)) {
    auto byte = static_cast<unsigned char>(random());
    for (int tried = 0; automaton.after_byte(state, byte) == Automaton::kDead; ++tried, ++byte) {
      if (tried == 256) std::abort();
    }
    text += static_cast<char>(byte);
    state = automaton.after_byte(state, byte);
    if (text.size() == 9) state = automaton.trim(state);
  }
  return automaton.may_end(state) ? std::optional(text) : std::nullopt;
}

}  // namespace khipu::grammar
