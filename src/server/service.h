// A loaded model with all that the routes need around it.
#pragma once

#include "chat/chat_template.h"
#include "chat/infill.h"
#include "engine/engine.h"
#include "engine/sampling_options.h"
#include "engine/text_pairs.h"
#include "server/adapter_scales.h"
#include "server/fields.h"
#include "server/http/exchange.h"
#include "server/slots.h"

namespace khipu::server {

struct ServiceOptions {
  std::string model_name;            // if there is no alias
  std::vector<std::string> aliases;  // the first is the model's name in answers
  std::vector<std::string> tags;
  bool metrics = false;
  bool slots = true;
  bool page = true;
  std::filesystem::path slot_folder;  // empty: slots cannot be saved

  // Where a request is silent.
  SamplingOptions sampling;
  ReplyOptions reply;
  std::optional<AnswerRule> rule;
  jinja::Dict template_variables;
  bool parse_reasoning = true;
  int embedding_norm = 2;

  bool continue_assistant = true;  // a last message of the assistant's is continued
  bool trim_chats = false;         // to fit the context
  int infill_tokens = 2048;        // of prefix and suffix
  bool infill_suffix_first = false;
};

// Threads share it. What it refers to must outlive it.
struct Service {
  Service(const Model& given_model, const Tokenizer& given_tokenizer, const ChatTemplate& given_template,
          Engine& given_engine, ServiceOptions given);

  const std::string& name() const { return options.aliases.front(); }
  static const char* build();  // as llama-server's clients parse it
  // Under which the cache keeps what the owner reads with its present adapter scales.
  uint64_t cache_owner(uint64_t owner) const { return engine.cache_owner(owner, adapter_scales.of(owner)); }

  const Model& model;
  const Tokenizer& tokenizer;
  const ChatTemplate& chat_template;
  Engine& engine;
  ServiceOptions options;
  const InfillFormat infill;
  const PairFormat pairs;
  const int64_t started;  // seconds since 1970
  Slots slots;
  AdapterScales adapter_scales;
  std::atomic<int64_t> requests = 0;
};

// Parsed, rendered and tokenised, a body takes several times its size.
inline size_t max_body_bytes(size_t buffers) { return buffers / 16; }

// One request to a route.
struct Call {
  Service& service;
  const HttpRequest& request;
  uint64_t owner;
  Fields body;  // of a POST
  Wake wake;
};

}  // namespace khipu::server
