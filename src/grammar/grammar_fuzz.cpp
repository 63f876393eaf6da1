// An input that starts with { is a schema, and any other is GBNF. What compiles is walked at random: the walk must
// never get stuck, and a schema's must end in JSON.
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "grammar/automaton.h"
#include "grammar/gbnf.h"
#include "grammar/schema.h"

using namespace khipu;
using namespace khipu::grammar;

namespace {

// The text, if it is complete within a few steps.
std::optional<std::string> walk(Automaton automaton, size_t seed) {
  std::minstd_rand random(seed);
  std::string text;
  Automaton::State state = automaton.start();
  for (; text.size() < 60 && !automaton.may_end(state) && !automaton.awaits_token(state);) {
    auto byte = static_cast<unsigned char>(random());
    for (int tried = 0; automaton.after_byte(state, byte) == Automaton::kDead; ++tried, ++byte) {
      if (tried == 256) std::abort();
    }
    text += static_cast<char>(byte);
    state = automaton.after_byte(state, byte);
  }
  return automaton.may_end(state) ? std::optional(text) : std::nullopt;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  try {
    const bool is_schema = text.starts_with('{');
    const std::optional<std::string> found =
        walk(Automaton(is_schema ? compile_schema(text).grammar : parse_gbnf(text)), size);
    if (is_schema && found && !nlohmann::json::accept(*found)) std::abort();
  } catch (const Error&) {
  }
  return 0;
}
