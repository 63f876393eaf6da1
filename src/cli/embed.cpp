#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/compute_flags.h"
#include "cli/escapes.h"
#include "cli/model_flags.h"
#include "cli/model_source.h"
#include "cli/text_file.h"
#include "engine/gpu_placement.h"
#include "engine/text_pairs.h"
#include "formats/printable.h"
#include "models/model.h"
#include "tokenizer/tokenizer.h"

namespace khipu {
namespace {

enum class Format { kRaw, kArray, kJson, kJsonWithSimilarities };

// Each vector is printed as soon as this many inputs are done, so the results of a long file are never all held.
constexpr size_t kInputsAtOnce = 256;

struct EmbedOptions {
  std::string text;
  std::string separator = "\n";
  std::string pair_separator = "\t";
  std::optional<std::string> query;
  std::optional<Pooling> pooling;
  int norm = 2;
  Format format = Format::kRaw;
  ModelSource source;
  ModelOptions model;
  ContextOptions context;
};

void parse_flags(Flags& flags, EmbedOptions& options) {
  std::optional<std::string> prompt;
  std::optional<std::filesystem::path> file;
  bool escapes = true;
  flags.add({"-p,--prompt", "TEXT", "the inputs, one on each line", "", "standard input"}, prompt);
  flags.add({"-f,--file", "FILE", "the same, from a file"}, file);
  flags.add({"--embd-separator", "TEXT", "what stands between inputs", "", R"(\n)"}, options.separator);
  flags.add({"--cls-separator", "TEXT", "with rank, what stands between a query and its document", "", R"(\t)"},
            options.pair_separator);
  flags.add({"--query", "TEXT", "rank each input as a document for this query"}, options.query);
  flags.add({"-e,--escape,!--no-escape", "", R"(read \n, \t and the like in -p, --query and the separators)", "", "on"},
            escapes);
  add_pooling_flag(flags, options.pooling);
  flags.add(
      {"--embd-normalize", "N", "-1: as the model gives them; 0: to 16-bit integers; else by the N-norm. Never scores"},
      options.norm, -1);
  flags.add_setter({"--embd-output-format", "raw|array|json|json+",
                    "a line for each vector, a JSON array, OpenAI's list, or that with cosine similarities", "", "raw"},
                   [&](const std::string& name) {
                     options.format = static_cast<Format>(parse_choice(name, {"raw", "array", "json", "json+"}));
                   });
  add_model_source_flags(flags, options.source);
  add_model_flags(flags, options.model);
  add_compute_flags(flags, options.context);
  add_compatibility_flags(flags);
  flags.parse();

  if (prompt && file) fail("give -p or -f, not both");
  if (!prompt && !file && isatty(STDIN_FILENO) != 0)
    fail("there is nothing to embed: give -p, -f, or lines on standard input");
  if (escapes) {
    if (prompt) prompt = resolve_escapes(*prompt);
    if (options.query) options.query = resolve_escapes(*options.query);
    options.separator = resolve_escapes(options.separator);
    options.pair_separator = resolve_escapes(options.pair_separator);
  }
  if (options.separator.empty() || options.pair_separator.empty()) fail("a separator cannot be empty");
  if (options.query && options.pooling.value_or(Pooling::kRank) != Pooling::kRank) fail("--query needs --pooling rank");
  if (options.query) options.pooling = Pooling::kRank;
  options.text = prompt ? *prompt : read_text(file.value_or("/dev/stdin"));
  if (options.text.empty() && !prompt)
    fail("there is nothing to embed: {} is empty", file.value_or("standard input").string());
}

std::vector<EmbeddingInput> read_inputs(const EmbedOptions& options, const Model& model, Pooling pooling) {
  const Tokenizer tokenizer(model.metadata());
  std::optional<PairFormat> pair;
  if (pooling == Pooling::kRank) pair.emplace(model.metadata(), tokenizer);
  std::vector<EmbeddingInput> inputs;
  for (size_t start = 0; start <= options.text.size();) {
    const size_t end = std::min(options.text.find(options.separator, start), options.text.size());
    const std::string_view text = std::string_view(options.text).substr(start, end - start);
    start = end + options.separator.size();
    const size_t middle = text.find(options.pair_separator);
    if (pair && options.query) {
      inputs.push_back((*pair)(*options.query, text));
    } else if (pair && middle != std::string_view::npos) {
      inputs.push_back((*pair)(text.substr(0, middle), text.substr(middle + options.pair_separator.size())));
    } else {
      inputs.push_back({tokenizer.encode(text, {.add_special = true})});
    }
  }
  return inputs;
}

// The layouts are llama-embedding's. Numbers have as many digits as it takes to read the same floats back.
class Printer {
 public:
  explicit Printer(Format format) : format_(format) {}

  void print(std::span<const float> vector) {
    if (!std::ranges::all_of(vector, [](float value) { return std::isfinite(value); })) {
      fail("vector {} holds a NaN or an infinity: the weights are damaged, or need -ctk f32 -ctv f32", count_ + 1);
    }
    if (format_ == Format::kRaw) {
      fmt::print("{}\n", fmt::join(vector, " "));
    } else if (format_ == Format::kArray) {
      fmt::print("{}[{}]", count_ == 0 ? "[" : ",\n", fmt::join(vector, ","));
    } else {
      fmt::print(R"({}{{"object": "embedding", "index": {}, "embedding": [{}]}})",
                 count_ == 0 ? "{\"object\": \"list\", \"data\": [\n" : ",\n", count_, fmt::join(vector, ","));
    }
    if (format_ == Format::kJsonWithSimilarities) normalise(directions_.emplace_back(vector.begin(), vector.end()), 2);
    ++count_;
  }

  void finish() const {
    if (format_ == Format::kRaw) return;
    fmt::print("]");
    for (size_t row = 0; row < directions_.size(); ++row) {
      fmt::print("{}[{}]", row == 0 ? ",\n\"cosineSimilarity\": [\n" : ",\n",
                 fmt::join(similarities(directions_[row]), ","));
    }
    fmt::print("{}{}\n", directions_.empty() ? "" : "]", format_ == Format::kArray ? "" : "}");
  }

 private:
  std::vector<float> similarities(const std::vector<float>& direction) const {
    std::vector<float> cosines;
    cosines.reserve(directions_.size());
    for (const std::vector<float>& other : directions_) {
      cosines.push_back(static_cast<float>(std::inner_product(other.begin(), other.end(), direction.begin(), 0.0)));
    }
    return cosines;
  }

  Format format_;
  size_t count_ = 0;
  std::vector<std::vector<float>> directions_;
};

}  // namespace

int embed_command(Flags& flags) {
  EmbedOptions options;
  parse_flags(flags, options);
  const Model model(resolve_model(options.source), options.model);
  options.context.context_length = model.context_length();
  Context context(place_model(model, options.context), options.context);
  const Embedder embedder(context, model.readout(), options.pooling);
  const std::vector<std::string>& labels = model.readout().labels;
  const bool ranks = embedder.pooling() == Pooling::kRank;
  if (ranks && labels.size() > 1)
    log_info("the scores are for: {}", printable(fmt::format("{}", fmt::join(labels, ", ")), 400));
  if (embedder.pooling() == Pooling::kNone && !options.pooling) {
    log_info("the model names no pooling, so each token gets a vector: see --pooling");
  }

  const std::vector<EmbeddingInput> inputs = read_inputs(options, model, embedder.pooling());
  embedder.check(inputs);
  Printer printer(options.format);
  for (size_t first = 0; first < inputs.size(); first += kInputsAtOnce) {
    const auto some = std::span(inputs).subspan(first, std::min(kInputsAtOnce, inputs.size() - first));
    for (std::vector<float>& vectors : embedder.embed(some)) {
      for (size_t start = 0; start < vectors.size(); start += embedder.width()) {
        const std::span<float> vector = std::span(vectors).subspan(start, embedder.width());
        if (!ranks) normalise(vector, options.norm);
        if (!ranks && options.norm == 0)
          std::ranges::transform(vector, vector.begin(), [](float value) { return std::round(value); });
        printer.print(vector);
      }
    }
    if (std::fflush(stdout) != 0) fail("cannot write to standard output: {}", errno_text());
  }
  printer.finish();
  return 0;
}

}  // namespace khipu
