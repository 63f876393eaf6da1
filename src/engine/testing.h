// For tests: the tiny models in contexts, and short ways to feed them.
#pragma once

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "engine/context.h"
#include "models/model.h"

namespace khipu {

inline constexpr int kTestContextLength = 400;

// The one mix of layers that no fixture's file has.
inline constexpr const char* kHybridWithWindow = "lfm2-window";

inline Model fixture_model(const std::string& name, ModelOptions options = {}) {
  if (name == kHybridWithWindow) options.overrides.emplace_back("lfm2.attention.sliding_window=int:21");
  const std::filesystem::path group = std::filesystem::path(KHIPU_FIXTURES) / (name == "t5" ? "encoders" : "models");
  return Model(group / (name == kHybridWithWindow ? "lfm2" : name) / "model.gguf", options);
}

// The fixtures that extend sequences. Every kind of memory is among them.
inline std::vector<std::string> decoder_fixtures() {
  std::vector<std::string> names = {kHybridWithWindow, "t5"};
  for (const auto& entry : std::filesystem::directory_iterator(std::filesystem::path(KHIPU_FIXTURES) / "models")) {
    if (entry.is_directory()) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

inline std::string test_name(std::string fixture) {
  std::ranges::replace_if(
      fixture, [](char letter) { return std::isalnum(letter) == 0; }, '_');
  return fixture;
}

inline std::vector<Token> random_tokens(std::mt19937& random, const Context& context, size_t count) {
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % context.vocabulary_size());
  return tokens;
}

// With a source, if the model needs one.
inline Sequence started_sequence(Context& context, std::span<const Token> encoder_input) {
  Sequence sequence = context.new_sequence();
  const Feed feed{.sequence = &sequence, .tokens = encoder_input, .logits = Feed::Logits::kNone};
  if (context.network().encoder) context.encode({&feed, 1}, [](const LogitsRow&) {});
  return sequence;
}

inline std::vector<float> last_logits(Context& context, const Feed& feed) {
  std::vector<float> logits;
  context.decode({&feed, 1}, [&](const LogitsRow& row) { logits.assign(row.values.begin(), row.values.end()); });
  return logits;
}

// What would follow one more token. The sequence does not change.
inline std::vector<float> probe(Context& context, Sequence fork) {
  const Token token = 1;
  return last_logits(context, {.sequence = &fork, .tokens = {&token, 1}});
}

}  // namespace khipu
