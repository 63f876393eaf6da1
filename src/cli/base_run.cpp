#include "cli/base_run.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"

namespace khipu {
namespace {

constexpr std::array<char, 8> kMagic = {'_', 'l', 'o', 'g', 'i', 't', 's', '_'};
constexpr float kTopLevel = UINT16_MAX;

struct Header {
  std::array<char, 8> magic;
  int32_t chunk_length;
  int32_t vocabulary_size;
  int32_t chunk_count;
};

struct RowHeader {
  float step;
  float lowest;
};

size_t levels_in_row(size_t vocabulary_size) { return round_up(vocabulary_size, 2); }
size_t bytes_in_row(size_t vocabulary_size) {
  return sizeof(RowHeader) + levels_in_row(vocabulary_size) * sizeof(uint16_t);
}

}  // namespace

BaseRunWriter::BaseRunWriter(const std::filesystem::path& path, const Chunks& chunks, int vocabulary_size)
    : file_(path), levels_(levels_in_row(vocabulary_size)) {
  const Header header{kMagic, chunks.length, vocabulary_size, chunks.count()};
  file_.write(std::as_bytes(std::span(&header, 1)));
  file_.write(std::as_bytes(std::span(chunks.tokens)));
}

void BaseRunWriter::write_row(std::span<const float> log_probabilities) {
  const auto extremes = std::ranges::minmax(log_probabilities);
  const float lowest = std::max(extremes.min, extremes.max - kBaseRunRange);
  const RowHeader header{(extremes.max - lowest) / kTopLevel, lowest};
  std::ranges::transform(log_probabilities, levels_.begin(), [&](float value) {
    return value > lowest ? static_cast<uint16_t>(std::min((value - lowest) / header.step + 0.5F, kTopLevel)) : 0;
  });
  file_.write(std::as_bytes(std::span(&header, 1)));
  file_.write(std::as_bytes(std::span(levels_)));
}

void BaseRun::refuse(const std::string& reason) const {
  fail("{} {}: write it by running the base model with --kl-divergence-base alone", path_.string(), reason);
}

BaseRun::BaseRun(const std::filesystem::path& path) : path_(path), file_(Mapping::of_file(path)) {
  const Header header = file_.size() < sizeof(Header) ? Header{} : load_unaligned<Header>(file_.data());
  if (header.magic != kMagic) refuse("is not a base run");
  if (header.chunk_length < Chunks::kShortest || header.vocabulary_size < 1 || header.chunk_count < 1) {
    refuse("has a damaged header");
  }
  chunks_.length = header.chunk_length;
  vocabulary_size_ = header.vocabulary_size;
  const size_t chunk_bytes = chunks_.length * sizeof(Token) + chunks_.scored_in_each() * bytes_in_row(vocabulary_size_);
  const std::span<const std::byte> body = file_.bytes().subspan(sizeof header);
  if (body.size() / chunk_bytes < static_cast<size_t>(header.chunk_count)) refuse("is cut short");

  chunks_.tokens.resize(static_cast<size_t>(header.chunk_count) * chunks_.length);
  std::memcpy(chunks_.tokens.data(), body.data(), chunks_.tokens.size() * sizeof(Token));
  rows_ = body.subspan(chunks_.tokens.size() * sizeof(Token));
  for (const Token token : chunks_.tokens) {
    if (token < 0 || token >= vocabulary_size_) refuse(fmt::format("is damaged, with a token id of {}", token));
  }
}

void BaseRun::read_row(size_t row, std::span<float> log_probabilities) const {
  const std::byte* bytes = rows_.data() + row * bytes_in_row(vocabulary_size_);
  const auto header = load_unaligned<RowHeader>(bytes);
  if (!std::isfinite(header.lowest + header.step) || header.step < 0 || header.lowest + header.step * kTopLevel > 1) {
    refuse(fmt::format("is damaged in row {}", row));
  }
  for (int token = 0; token < vocabulary_size_; ++token) {
    const auto level = load_unaligned<uint16_t>(bytes + sizeof header + token * sizeof(uint16_t));
    log_probabilities[token] = header.lowest + header.step * static_cast<float>(level);
  }
}

}  // namespace khipu
