// The fields that say which tools a reply may call.
#pragma once

#include "server/order.h"

namespace khipu::server {

// From `tools`, `tool_choice` and `parallel_tool_calls`, which read_chat has seen.
void read_tool_use(const Fields& body, const ChatTemplate& chat_template, Order& order);

}  // namespace khipu::server
