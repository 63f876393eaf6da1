// The fields that say how tokens are chosen.
#pragma once

#include "server/service.h"

namespace khipu::server {

SamplingOptions read_sampling(const Fields& body, const Service& service);

// From `grammar`, `json_schema` or `response_format`, else the server's own.
std::optional<AnswerRule> read_rule(const Fields& body, const Service& service);

// llama-server's `generation_settings`.
JsonText describe_settings(const SamplingOptions& sampling, const ReplyOptions& reply, const Tokenizer& tokenizer);

}  // namespace khipu::server
