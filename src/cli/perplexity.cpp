#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "cli/base_run.h"
#include "cli/commands.h"
#include "cli/compute_flags.h"
#include "cli/divergence.h"
#include "cli/model_flags.h"
#include "cli/model_kind.h"
#include "cli/model_source.h"
#include "cli/output_path.h"
#include "cli/text_file.h"
#include "engine/context.h"
#include "engine/gpu_placement.h"
#include "models/model.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

struct PerplexityOptions {
  std::filesystem::path text_path;
  int chunk_limit = -1;
  std::filesystem::path base_path;
  bool compare = false;
  ModelSource source;
  ModelOptions model{.context_length = 512};
  ContextOptions context;
};

PerplexityOptions parse_options(Flags& flags) {
  PerplexityOptions options;
  flags.add({"-f,--file", "FILE", "the text, which is cut into chunks of -c tokens"}, options.text_path);
  flags.add({"--chunks", "N", "the most chunks to score, -1 for all"}, options.chunk_limit, -1);
  flags.add({"--kl-divergence-base,--save-all-logits", "FILE",
             "the base run: written with this model's predictions, or read if --kl-divergence is given"},
            options.base_path);
  flags.add({"--kl-divergence", "", "compare with the base run, on its text and with its chunks"}, options.compare);
  add_model_source_flags(flags, options.source);
  add_model_flags(flags, options.model);
  add_compute_flags(flags, options.context);
  add_compatibility_flags(flags);
  flags.parse();
  if (options.chunk_limit == 0) fail("--chunks: expected at least 1, or -1 for all");
  if (options.compare && options.base_path.empty()) fail("--kl-divergence needs --kl-divergence-base FILE");
  if (!options.compare && options.text_path.empty()) fail("-f FILE is required");
  if (!options.compare) check_result_path(options.base_path, options.text_path);
  return options;
}

Chunks limited(Chunks chunks, int limit) {
  const int count = limit < 0 ? chunks.count() : std::min(limit, chunks.count());
  chunks.tokens.resize(static_cast<size_t>(count) * chunks.length);
  return chunks;
}

void log_softmax(std::span<const float> logits, std::span<float> log_probabilities) {
  const float highest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - highest);
  if (!std::isfinite(sum)) fail("the model gives logits that are not finite: its weights or RoPE settings are damaged");
  const auto log_sum = static_cast<float>(std::log(sum));
  std::ranges::transform(logits, log_probabilities.begin(), [&](float logit) { return logit - highest - log_sum; });
}

class Scorer {
 public:
  Scorer(const Model& model, const ContextOptions& options)
      : tokenizer_(model.metadata()), context_(place_model(model, options), with_length(options, model)) {}

  int vocabulary_size() const { return context_.vocabulary_size(); }

  std::vector<Token> encode(const std::string& text) const {
    std::vector<Token> tokens = tokenizer_.encode(text);
    if (const std::optional<Token> opening = opening_token()) tokens.insert(tokens.begin(), *opening);
    return tokens;
  }

  // `on_row` gets the log-probabilities for each scored token and that token, and `on_chunk` the chunks done so far.
  void score(const Chunks& chunks, const std::function<void(std::span<const float>, Token)>& on_row,
             const std::function<void(int)>& on_chunk) {
    log_info("scoring {} chunks of {} tokens", chunks.count(), chunks.length);
    std::vector<float> log_probabilities(vocabulary_size());
    for (int chunk = 0; chunk < chunks.count(); ++chunk) {
      const auto start = chunks.tokens.begin() + static_cast<ptrdiff_t>(chunk) * chunks.length;
      std::vector<Token> tokens(start, start + chunks.length);
      tokens[0] = opening_token().value_or(tokens[0]);
      const int first = chunks.first_predictor();
      Sequence sequence = context_.new_sequence();
      const Feed unscored{&sequence, std::span(tokens).first(first), Feed::Logits::kNone};
      const Feed predictors{&sequence, std::span(tokens).subspan(first, chunks.scored_in_each()), Feed::Logits::kAll};
      context_.decode({&unscored, 1}, [](const LogitsRow&) {});
      context_.decode({&predictors, 1}, [&](const LogitsRow& row) {
        log_softmax(row.values, log_probabilities);
        on_row(log_probabilities, tokens[first + row.token + 1]);
      });
      on_chunk(chunk + 1);
      if (std::fflush(stdout) != 0) fail("cannot write to standard output: {}", errno_text());
    }
  }

 private:
  static ContextOptions with_length(ContextOptions options, const Model& model) {
    options.context_length = model.context_length();
    return options;
  }

  // What replaces each chunk's first token, for models that were always trained with one.
  std::optional<Token> opening_token() const { return tokenizer_.adds_bos() ? tokenizer_.bos() : std::nullopt; }

  Tokenizer tokenizer_;
  Context context_;
};

void measure(const PerplexityOptions& options) {
  const std::string text = read_text(options.text_path);
  const Model model(resolve_model(options.source), options.model);
  require_lone_decoder(model);
  if (model.context_length() < Chunks::kShortest) fail("-c: expected at least {}", Chunks::kShortest);
  Scorer scorer(model, options.context);
  Chunks chunks{scorer.encode(text), model.context_length()};
  if (chunks.count() == 0) {
    fail("{} has {} tokens, and one chunk needs {}: give a longer text or a smaller -c", options.text_path.string(),
         chunks.tokens.size(), chunks.length);
  }
  chunks = limited(std::move(chunks), options.chunk_limit);
  if (const Token last = std::ranges::max(chunks.tokens); last >= scorer.vocabulary_size()) {
    fail("{} has no weights for token {} of its vocabulary", model.file().source(), last);
  }

  std::optional<BaseRunWriter> base;
  if (!options.base_path.empty()) base.emplace(options.base_path, chunks, scorer.vocabulary_size());
  Average loss;
  scorer.score(
      chunks,
      [&](std::span<const float> row, Token next) {
        loss.add(-row[next]);
        if (base) base->write_row(row);
      },
      [&](int chunk) { fmt::print("[{}]{:.4f},", chunk, loss.estimate().exponential().value); });
  if (base) base->commit();
  const Estimate perplexity = loss.estimate().exponential();
  fmt::print("\nFinal estimate: PPL = {:.4f} +/- {:.5f}\n", perplexity.value, perplexity.error);
}

void compare(PerplexityOptions options) {
  const BaseRun base(options.base_path);
  const Chunks chunks = limited(base.chunks(), options.chunk_limit);
  options.model.context_length = chunks.length;
  const Model model(resolve_model(options.source), options.model);
  require_lone_decoder(model);
  Scorer scorer(model, options.context);
  if (scorer.vocabulary_size() != base.vocabulary_size()) {
    fail("{} is for a vocabulary of {} tokens, but this model has {}: compare versions of one model",
         options.base_path.string(), base.vocabulary_size(), scorer.vocabulary_size());
  }

  Divergence divergence;
  std::vector<float> base_row(base.vocabulary_size());
  size_t rows = 0;
  scorer.score(
      chunks,
      [&](std::span<const float> row, Token next) {
        base.read_row(rows++, base_row);
        divergence.add(row, base_row, next);
      },
      [&](int chunk) {
        if (chunk == 1) Divergence::print_heading();
        divergence.print_row(chunk);
      });
  divergence.print_summary();
}

}  // namespace

int perplexity_command(Flags& flags) {
  const PerplexityOptions options = parse_options(flags);
  options.compare ? compare(options) : measure(options);
  return 0;
}

}  // namespace khipu
