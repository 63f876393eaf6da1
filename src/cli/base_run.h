// The predictions of a base model, saved so that others can be compared with it. The format is llama-perplexity's:
//
//   "_logits_", then three int32: the tokens in a chunk, the vocabulary's size and the number of chunks
//   every chunk's token ids, as int32
//   a row for each scored token: two floats, `step` and `lowest`, and a uint16 `level` for each token of the
//   vocabulary, padded to an even count. A log-probability is lowest + step * level
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/mapping.h"
#include "base/token.h"

namespace khipu {

// A text cut into chunks that are each read from an empty context. Only the second half of a chunk is scored, so that
// every prediction has some context.
struct Chunks {
  static constexpr int kShortest = 3;  // the least that scores a token

  std::vector<Token> tokens;
  int length = 0;

  int count() const { return static_cast<int>(tokens.size() / length); }
  int first_predictor() const { return length / 2; }
  int scored_in_each() const { return length - 1 - first_predictor(); }
};

// Levels reach this far below the likeliest token's log-probability.
inline constexpr float kBaseRunRange = 16;

class BaseRunWriter {
 public:
  BaseRunWriter(const std::filesystem::path& path, const Chunks& chunks, int vocabulary_size);

  void write_row(std::span<const float> log_probabilities);
  void commit() { file_.commit(); }

 private:
  OutputFile file_;
  std::vector<uint16_t> levels_;
};

class BaseRun {
 public:
  explicit BaseRun(const std::filesystem::path& path);

  const Chunks& chunks() const { return chunks_; }
  int vocabulary_size() const { return vocabulary_size_; }
  // `row` counts the scored tokens of all chunks.
  void read_row(size_t row, std::span<float> log_probabilities) const;

 private:
  [[noreturn]] void refuse(const std::string& reason) const;

  std::filesystem::path path_;
  Mapping file_;
  Chunks chunks_;
  int vocabulary_size_ = 0;
  std::span<const std::byte> rows_;
};

}  // namespace khipu
