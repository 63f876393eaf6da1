// Embeddings and reranking.
#include <algorithm>
#include <boost/beast/core/detail/base64.hpp>
#include <numeric>

#include "base/bytes.h"
#include "base/log.h"
#include "server/outcome_answer.h"
#include "server/prompt_fields.h"
#include "server/routes.h"

namespace khipu::server {
namespace {

constexpr size_t kPieceBytes = 64 * kKiB;

JsonText in_base64(std::span<const float> vector) {
  namespace base64 = boost::beast::detail::base64;
  std::string text(base64::encoded_size(vector.size_bytes()), '\0');
  base64::encode(text.data(), vector.data(), vector.size_bytes());
  return text;
}

JsonText describe_usage(std::span<const EmbeddingInput> inputs) {
  size_t tokens = 0;
  for (const EmbeddingInput& input : inputs) tokens += input.tokens.size();
  return JsonText::object({{"prompt_tokens", tokens}, {"total_tokens", tokens}});
}

std::unique_ptr<Answer> submit(const Call& call, std::vector<EmbeddingInput> inputs, OutcomeAnswer::Writer write) {
  Engine& engine = call.service.engine;
  size_t tokens = 0;
  for (const EmbeddingInput& input : inputs) {
    tokens += input.tokens.size();
    if (std::ssize(input.tokens) > engine.context_length())
      throw PromptTooLong(input.tokens.size(), engine.context_length());
  }
  const size_t rows = engine.embedder().pooling() == Pooling::kNone ? tokens : inputs.size();
  const size_t bytes = rows * engine.embedder().width() * sizeof(float);
  if (const size_t limit = engine.memory_plan().buffers / 4; bytes > limit) {
    fail("the vectors need {} of memory, and one request may have {}: send fewer inputs at a time", format_bytes(bytes),
         format_bytes(limit));
  }
  auto answer = std::make_unique<OutcomeAnswer>(call, std::move(write));
  const size_t count = inputs.size();
  engine.embed(std::move(inputs), answer->outcome());
  log_info("request {}: {} inputs of {} tokens in all", ++call.service.requests, count, tokens);
  return answer;
}

std::unique_ptr<Answer> answer_embeddings(const Call& call, bool for_openai) {
  const Fields& body = call.body;
  const Service& service = call.service;
  if (!service.engine.embeds())
    throw HttpError(501, "This server does not support embeddings. Start it with `--embeddings`");
  const bool pooled = service.engine.embedder().pooling() != Pooling::kNone;
  if (for_openai && !pooled) fail("pooling `none` gives a vector for each token: use /embedding, or another --pooling");
  const std::string format = body.text("encoding_format", "float");
  if (format != "float" && format != "base64") body.refuse("encoding_format", "float or base64");
  const auto width = static_cast<size_t>(service.engine.embedder().width());
  const auto kept = static_cast<size_t>(body.count("dimensions", static_cast<int>(width), 1, static_cast<int>(width)));
  const int norm = pooled ? body.count("embd_normalize", service.options.embedding_norm) : -1;
  std::vector<EmbeddingInput> inputs;
  for (auto& tokens : read_prompts(body, body.has("content") ? "content" : "input", service.tokenizer)) {
    inputs.push_back({std::move(tokens)});
  }

  const auto describe = [=](size_t index, std::span<float> values) {
    JsonText rows = JsonText::array();
    for (; !values.empty(); values = values.subspan(width)) {
      normalise(values.first(kept), norm);
      const JsonText row = format == "base64" ? in_base64(values.first(kept)) : JsonText::array_of(values.first(kept));
      if (for_openai) return JsonText::object({{"object", "embedding"}, {"index", index}, {"embedding", row}});
      rows.push(row);
    }
    return JsonText::object({{"index", index}, {"embedding", rows}});
  };
  // The text of the vectors is several times their size, so it is sent as it is made.
  std::string opening = "[";
  if (for_openai) {
    opening =
        JsonText::object({{"object", "list"}, {"model", service.name()}, {"usage", describe_usage(inputs)}}).text();
    opening.replace(opening.size() - 1, 1, R"(,"data":[)");
  }
  return submit(call, std::move(inputs), [=, next = size_t{0}](Outcome& outcome) mutable {
    Output piece{std::exchange(opening, {})};
    for (; next < outcome.vectors.size() && piece.body.size() < kPieceBytes; ++next) {
      piece.body.append(next > 0 ? "," : "").append(describe(next, outcome.vectors[next]).text());
    }
    piece.last = next == outcome.vectors.size();
    if (piece.last) piece.body += for_openai ? "]}" : "]";
    return piece;
  });
}

std::vector<std::string> read_documents(const Fields& body, std::string_view name) {
  body.require(name);
  std::vector<std::string> documents;
  for (const jinja::Value& item : body.list(name)) {
    const jinja::Value text = item.is(jinja::Kind::kDict) ? item.field("text") : item;
    if (!text.is(jinja::Kind::kString)) fail("`{}` must hold strings, not {}", name, describe_json(item));
    documents.push_back(text.bytes());
  }
  if (documents.empty()) fail("`{}` is empty", name);
  return documents;
}

}  // namespace

std::unique_ptr<Answer> embed_for_openai(const Call& call) { return answer_embeddings(call, true); }

std::unique_ptr<Answer> embed(const Call& call) { return answer_embeddings(call, false); }

std::unique_ptr<Answer> rerank(const Call& call) {
  const Fields& body = call.body;
  const Service& service = call.service;
  if (!service.engine.embeds() || service.engine.embedder().pooling() != Pooling::kRank) {
    throw HttpError(501, "This server does not support reranking. Start it with `--reranking`");
  }
  body.require("query");
  const std::string query = body.text("query");
  const bool bare = body.has("texts");  // as Text Embeddings Inference has it
  std::vector<std::string> documents = read_documents(body, bare ? "texts" : "documents");
  std::vector<EmbeddingInput> inputs;
  for (size_t bytes = 0; const std::string& document : documents) {
    // Each has the query in it.
    bytes += inputs.emplace_back(service.pairs(query, document)).tokens.size() * sizeof(Token);
    if (bytes > service.engine.memory_plan().buffers / 4) fail("there are too many `documents` for the memory limit");
  }
  const size_t kept = std::min<size_t>(body.count("top_n", INT32_MAX, 0), documents.size());
  if (!body.flag(bare ? "return_text" : "return_documents")) documents.clear();
  const JsonText envelope =
      JsonText::object({{"object", "list"}, {"model", service.name()}, {"usage", describe_usage(inputs)}});

  return submit(call, std::move(inputs), [=](const Outcome& outcome) {
    std::vector<size_t> places(outcome.vectors.size());
    std::iota(places.begin(), places.end(), 0);
    std::ranges::stable_sort(places, std::greater(), [&](size_t place) { return outcome.vectors[place][0]; });
    JsonText results = JsonText::array();
    for (const size_t place : std::span(places).first(kept)) {
      JsonText result =
          JsonText::object({{"index", place}, {bare ? "score" : "relevance_score", outcome.vectors[place][0]}});
      if (!documents.empty() && bare) result.add("text", documents[place]);
      if (!documents.empty() && !bare) result.add("document", JsonText::object({{"text", documents[place]}}));
      results.push(result);
    }
    return json_output(bare ? results : JsonText(envelope).add("results", results));
  });
}

}  // namespace khipu::server
