// Works out a format that is not known from how a template prints made-up calls.
#pragma once

#include <span>

#include "chat/call_reader.h"

namespace khipu {

// Two calls, whose names, ids, keys and values are in no template.
std::span<const ToolCall> probe_calls();

// What `printed` has in place of the middle of `plain`. Tags and words are kept whole.
std::string_view part_that_differs(std::string_view printed, std::string_view plain);

// `one` is how the first of the probe's calls is printed, and `two` how both are. The result has yet to be tried.
std::optional<CallFormat> infer_call_format(std::string_view one, std::string_view two);

}  // namespace khipu
