#include "models/conversion/reranker_mapping.h"

#include <algorithm>

#include "base/error.h"
#include "compute/network.h"
#include "models/conversion/encoder_mapping.h"

namespace khipu {
namespace {

// The prompt that Qwen's rerankers were trained on, with their usual instruction.
constexpr std::string_view kQwenTask =
    "Judge whether the Document meets the requirements based on the Query and the Instruct provided.";
constexpr std::string_view kQwenPrompt =
    "<|im_start|>system\n{} Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n"
    "<Instruct>: Given a web search query, retrieve relevant passages that answer the query\n"
    "<Query>: {{query}}\n<Document>: {{document}}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";

// Their weights and config are any Qwen3's. Only the name tells, and in later revisions the chat template.
bool is_qwen_reranker(const Metadata& written, std::string name) {
  if (!written.get<std::string_view>("general.architecture").starts_with("qwen3")) return false;
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return name.find("qwen3-reranker") != std::string::npos || name.find("qwen3-vl-reranker") != std::string::npos ||
         written.get_or<std::string>("tokenizer.chat_template", "").find(kQwenTask) != std::string::npos;
}

void map_answers(const Conversion& model, const Metadata& written) {
  const std::vector<std::string> answers = {"yes", "no"};
  const auto tokens = written.get_array<std::string_view>("tokenizer.ggml.tokens");
  std::vector<int64_t> rows;
  for (const std::string& answer : answers) {
    rows.push_back(std::ranges::find(tokens, answer) - tokens.begin());
    if (rows.back() == std::ssize(tokens)) fail("{}: a reranker needs the token \"{}\"", written.source(), answer);
  }
  const TensorRows* head = model.added("output.weight");
  const Transform pick = picked({.from = std::ssize(tokens), .count = 2}, [rows](int64_t row) { return rows[row]; });
  model.add("cls.output.weight", pick(head != nullptr ? *head : *model.added("token_embd.weight")));
  model.set("classifier.output_labels", answers);
}

}  // namespace

void map_decoder_classifier(const Conversion& model, const Metadata& written, std::string_view name) {
  const bool has_scores = is_classifier(model) && model.has("score.weight");
  const bool is_qwen = is_qwen_reranker(written, std::string(name));
  if (has_scores) {
    map_class_scores(model, "score");
    model.set("classifier.softmax", false);
  } else if (is_qwen) {
    map_answers(model, written);
  }
  if (has_scores || is_qwen) model.set_count("pooling_type", static_cast<int>(Pooling::kRank));
  if (is_qwen) model.set_whole("tokenizer.chat_template.rerank", fmt::format(kQwenPrompt, kQwenTask));
}

}  // namespace khipu
