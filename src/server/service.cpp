#include "server/service.h"

#include <ctime>

namespace khipu::server {

Service::Service(const Model& given_model, const Tokenizer& given_tokenizer, const ChatTemplate& given_template,
                 Engine& given_engine, ServiceOptions given)
    : model(given_model),
      tokenizer(given_tokenizer),
      chat_template(given_template),
      engine(given_engine),
      options(std::move(given)),
      infill(model.metadata(), tokenizer),
      pairs(model.metadata(), tokenizer),
      started(std::time(nullptr)),
      slots(engine.max_running()),
      adapter_scales(engine.options().model.adapters) {
  if (options.aliases.empty()) options.aliases = {options.model_name};
  std::ranges::sort(options.aliases);
}

// The number is that of the llama-server whose protocol this follows.
const char* Service::build() { return "b10257-khipu" KHIPU_VERSION; }

}  // namespace khipu::server
