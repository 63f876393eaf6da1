#include "models/conversion/engram_mapping.h"

#include <fmt/format.h>

#include <map>

#include "base/error.h"
#include "formats/gguf.h"
#include "models/blocks/ngrams.h"
#include "models/conversion/numpy_random.h"
#include "tokenizer/import.h"
#include "tokenizer/tokenizer.h"
#include "tokenizer/unicode.h"

namespace khipu {
namespace {

// Without accents, in lower case, with each run of blanks as one space, and no white space at either end. A text of
// nothing but blanks is a space.
std::string folded(std::string_view text) {
  std::string decomposed, bare, lowered;
  append_normalized(text, {.compatibility = true}, decomposed);
  for (std::string_view rest = decomposed; !rest.empty(); rest.remove_prefix(first_character(rest).size)) {
    const char32_t code = first_character(rest).code;
    if (code != ' ' && code != '\t' && code != '\r' && code != '\n') {
      if (!is_combining_mark(code)) append_character(code, bare);
    } else if (!bare.ends_with(' ')) {
      bare += ' ';
    }
  }
  if (bare == " ") return bare;
  std::string_view core = bare;
  while (!core.empty() && is_white_space(first_character(core).code)) core.remove_prefix(first_character(core).size);
  while (!core.empty() && is_white_space(last_character(core).code)) core.remove_suffix(last_character(core).size);
  append_lowercase(core, lowered);
  return lowered;
}

// Tokens whose folded texts are equal share a class. Classes are numbered as they first occur.
std::vector<int32_t> token_classes(const Conversion& model) {
  Metadata keys(model.folder().string());
  import_tokenizer(model.folder(), model.vocabulary_size(), keys);
  const Tokenizer tokenizer(keys);
  const std::vector<std::string> spellings = keys.get_array<std::string>("tokenizer.ggml.tokens");
  std::map<std::string, int32_t> numbers;
  std::vector<int32_t> classes;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    const std::string_view text = tokenizer.piece(token, /*special=*/true);
    const bool is_whole = is_valid_utf8(text) && text.find("\uFFFD") == std::string_view::npos;
    std::string key = is_whole ? folded(text) : spellings[token];
    classes.push_back(numbers.emplace(key.empty() ? std::string(text) : key, numbers.size()).first->second);
  }
  // The table's rows were trained for exactly these classes.
  if (model.config().count("engram_compressed_vocab_size") != std::ssize(numbers)) {
    model.config().fail_damaged("engram_compressed_vocab_size",
                                fmt::format("{}, as the tokenizer has", numbers.size()));
  }
  return classes;
}

uint64_t next_prime(uint64_t after) {
  for (uint64_t number = std::max<uint64_t>(after + 1, 2);; ++number) {
    uint64_t divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0) ++divisor;
    if (divisor * divisor > number) return number;
  }
}

// Only the product of the two is ever used.
TensorRows gate_weights(const Conversion& module) {
  const CheckpointTensor& queries = module.take("q_weight");
  const CheckpointTensor& keys = module.take("k_weight");
  if (queries.shape != keys.shape) {
    fail("{}: tensors {} and {} differ in shape. Download the checkpoint again", keys.source, queries.name, keys.name);
  }
  std::vector<float> products = queries.floats();
  for (size_t index = 0; const float factor : keys.floats()) products[index++] *= factor;
  return reshaped(queries.shape)(vector_rows(std::move(products)));
}

}  // namespace

void map_engrams(const Conversion& model, const std::vector<Conversion>& layers) {
  constexpr uint32_t kSeedsApart = 10007;
  constexpr int kMaxHeadsInAll = 1 << 12;
  const Settings& config = model.config();
  const std::vector<uint32_t> places = config.array<uint32_t>("engram_layer_ids");
  if (places.empty()) return;
  const int tokens = config.count_or("engram_max_ngram_size", 4, kMaxNgramTokens);
  const int heads = config.count_or("engram_n_heads", 8, std::max<int>(kMaxHeadsInAll / tokens / places.size(), 1));
  const std::vector<int32_t> classes = token_classes(model);
  const uint64_t bound = INT64_MAX / config.count("engram_compressed_vocab_size") / 2;

  std::vector<TensorRows> tables;
  std::vector<uint64_t> multipliers, offsets, sizes;
  uint64_t prime = config.count_or("engram_vocab_size", 16'000'000, kMaxContext) - 1;
  uint64_t rows = 0;
  for (const uint32_t place : places) {
    if (place >= layers.size()) config.fail_damaged("engram_layer_ids", "layers of the model");
    const Conversion module = layers[place].under("engram.", "engram_");
    module.map({{"wkv", "kv"}});
    module.add("gate.weight", gate_weights(module));
    const uint64_t first_row = rows;
    for (int head = 0; head < (tokens - 1) * heads; ++head) {
      offsets.push_back(rows);
      sizes.push_back(prime = next_prime(prime));
      rows += prime;
    }
    const TensorRows& table = tables.emplace_back(module.take("embed.weight"));
    if (table.shape.size() != 2 || static_cast<uint64_t>(table.shape[0]) != rows - first_row) {
      fail("{} has shape {}, but config.json calls for {} rows. Download the checkpoint again", table.origin,
           shape_text(table.shape), rows - first_row);
    }
    NumpyRandom random(kSeedsApart * place);
    for (int back = 0; back < tokens; ++back) multipliers.push_back(2 * random.below(bound) + 1);
  }
  model.add("per_layer_token_embd.weight", joined(std::move(tables)));
  model.set_count("embedding_length_per_layer_input", config.count_or("engram_head_dim", 256));
  model.set("ple.layers", places);
  model.set_count("ple.ngram_size", tokens);
  model.set_count("ple.heads_per_ngram", heads);
  model.set("ple.layer_multipliers", multipliers);
  model.set("ple.head_offsets", offsets);
  model.set("ple.head_vocab_sizes", sizes);
  model.set_count("engram.pad_token_id",
                  config.has("engram_pad_token_id") ? config.count_or_zero("engram_pad_token_id") : 2);
  model.set("engram.token_map", classes);
}

}  // namespace khipu
