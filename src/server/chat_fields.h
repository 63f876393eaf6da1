// The fields of a chat request that make its prompt.
#pragma once

#include "chat/chat_prompt.h"
#include "server/service.h"

namespace khipu::server {

ChatRequest read_chat(const Fields& body, const Service& service);

}  // namespace khipu::server
