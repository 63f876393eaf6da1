// Failures as llama-server's clients expect them.
#pragma once

#include "base/error.h"
#include "server/http/exchange.h"
#include "server/json_text.h"

namespace khipu::server {

// Any other Error is the client's mistake, and has the status 400.
class HttpError : public Error {
 public:
  HttpError(int code, const std::string& message) : Error(message), status(code) {}

  int status;
};

// {"error": {"code", "message", "type"}, "type": "error"}, which suits OpenAI's clients and Anthropic's.
Output error_output(const std::exception& failure);

inline Output json_output(const JsonText& json) { return {json.text()}; }

}  // namespace khipu::server
