// What every protocol's request for replies comes down to.
#pragma once

#include "server/service.h"

namespace khipu::server {

struct Order {
  std::vector<Prompt> prompts;
  int copies = 1;  // replies to each
  ReplyOptions reply;
  SamplingOptions sampling;
  std::optional<AnswerRule> rule;
  bool parallel_calls = true;
  int slot = -1;

  bool stream = false;
  bool progress = false;
  bool timings_per_token = false;

  // For the answer to report.
  int dropped_messages = 0, dropped_tokens = 0;
  std::vector<std::string> warnings;
};

// All but the prompts, from llama-server's fields.
Order read_order(const Fields& body, const Service& service);
// With the field `prompt`.
Order read_text_order(const Fields& body, const Service& service);
// With the fields of OpenAI's chats.
Order read_chat_order(const Fields& body, const Service& service);

}  // namespace khipu::server
