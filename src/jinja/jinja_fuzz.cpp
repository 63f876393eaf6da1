// Parses any bytes as a template and renders a small chat with it.
#include <cstdlib>

#include "jinja/json.h"
#include "jinja/template.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace khipu::jinja;
  static const Value variables = from_json(R"({
    "messages": [{"role": "system", "content": " naïve\n"}, {"role": "user", "content": [{"type": "text", "text": "a"}]},
                 {"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "f", "arguments": {"x": 1.5}}}]}],
    "tools": [{"type": "function", "function": {"name": "f", "parameters": {"properties": {"x": {"type": "number"}}}}}],
    "add_generation_prompt": true, "s": "a, b", "n": 3})",
                                           Origin::kCaller, "the variables");
  try {
    const Text text = Template({reinterpret_cast<const char*>(data), size}).render(variables.entries(), 50'000);
    size_t previous_end = 0;
    for (const Text::Range& range : text.caller_ranges()) {
      if (range.begin < previous_end || range.begin >= range.end || range.end > text.size()) std::abort();
      previous_end = range.end;
    }
  } catch (const khipu::Error&) {
    return 0;
  }
  return 0;
}
