// A loaded model, which its handle, its contexts and its samplers own together.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>

#include "api/boundary.h"
#include "engine/context.h"
#include "models/model.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
class ChatTemplate;
struct ChatRequest;
struct SamplingOptions;
}  // namespace khipu

namespace khipu::api {

class LoadedModel {
 public:
  LoadedModel(GgufFile file, const khipu_model_options& options);

  const GgufFile& file() const { return file_; }
  const Metadata& metadata() const { return file_.metadata(); }
  // Both refuse if that part is missing, or was not loaded.
  const Tokenizer& tokenizer() const;
  const Model& described() const;  // with the default options; each context describes the file again with its own

  khipu_model_info info() const;
  // How every context of this model holds the weights.
  ContextOptions context_options() const { return {.repack = repack_, .weights = weights_}; }

  // Made at the first use, as most files that are only embedded with have none.
  const ChatTemplate& chat_template() const;

 private:
  GgufFile file_;
  std::optional<Tokenizer> tokenizer_;
  std::optional<Model> described_;
  std::string description_;
  std::vector<const char*> labels_;
  bool repack_;
  SharedWeights weights_ = make_shared_weights();
  mutable std::mutex template_mutex_;
  mutable std::shared_ptr<const ChatTemplate> template_;
};

void check_tokens(std::span<const Token> tokens, const Tokenizer& tokenizer);
SamplingOptions read_sampling(const LoadedModel& model, const khipu_sampler_options* chosen);
// Reads the chat and chooses its template. What `use` throws is the chat's fault.
void with_chat(const LoadedModel& model, const khipu_chat* given,
               const std::function<void(const ChatTemplate&, const ChatRequest&)>& use);

}  // namespace khipu::api

struct khipu_model {
  std::shared_ptr<const khipu::api::LoadedModel> loaded;
};

namespace khipu::api {

inline const LoadedModel& loaded(const khipu_model* model) { return *required(model, "model").loaded; }

}  // namespace khipu::api
