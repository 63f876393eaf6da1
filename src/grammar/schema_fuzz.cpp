// The input is a schema. It is compiled for one form of a call's arguments, and for an answer, which must be JSON.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "grammar/schema.h"
#include "grammar/walk_testing.h"

using namespace khipu;
using namespace khipu::grammar;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using enum ArgumentStyle::Form;
  static const ArgumentStyle styles[] = {{kObject, {true, false, "<q>"}},
                                         {kKeywords, {true, true}},
                                         {kTags, {true, true}, "<k=", ">", "", "", "</k>", true},
                                         {kNestedTags, {}, "]["}};
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  walk(Automaton(compile_arguments(text, styles[size % std::size(styles)]).grammar), size);
  const std::optional<std::string> found = walk(Automaton(compile_schema(text).grammar), size);
  if (found && !nlohmann::json::accept(*found)) std::abort();
  return 0;
} catch (const Error&) {
  return 0;
}
