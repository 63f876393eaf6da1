// The input is GBNF.
#include "base/error.h"
#include "grammar/gbnf.h"
#include "grammar/walk_testing.h"

using namespace khipu;
using namespace khipu::grammar;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  walk(Automaton(parse_gbnf({reinterpret_cast<const char*>(data), size})), size);
  return 0;
} catch (const Error&) {
  return 0;
}
