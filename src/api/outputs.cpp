#include "api/outputs.h"

#include "api/context.h"

using namespace khipu::api;

Outputs::Outputs(std::vector<int> tokens, size_t logit_count, size_t hidden_width)
    : tokens_(std::move(tokens)),
      logit_count_(logit_count),
      hidden_width_(hidden_width),
      rows_(std::make_unique_for_overwrite<float[]>(tokens_.size() * (logit_count + hidden_width))) {}

float* Outputs::row(int index) const {
  const ptrdiff_t place =
      index < 0 ? std::ssize(tokens_) + index : std::ranges::lower_bound(tokens_, index) - tokens_.begin();
  if (place < 0 || place == std::ssize(tokens_) || (index >= 0 && tokens_[place] != index)) {
    fail_with(KHIPU_NOT_FOUND, "index {} is not one of the last batch's {} outputs", index, tokens_.size());
  }
  return rows_.get() + place * (logit_count_ + hidden_width_);
}

void Outputs::store(int token, const LogitsRow& given) {
  std::ranges::copy(given.hidden, std::ranges::copy(given.values, row(token)).out);
}

std::span<const float> Outputs::logits(int index) const {
  const float* values = row(index);
  if (logit_count_ == 0) fail_with(KHIPU_NOT_FOUND, "the last batch gave hidden states, and no logits");
  return {values, logit_count_};
}

std::span<const float> Outputs::embedding(khipu_sequence sequence) const {
  const auto found = embeddings_.find(sequence);
  if (found == embeddings_.end()) fail_with(KHIPU_NOT_FOUND, "the last batch did not embed sequence {}", sequence);
  return found->second;
}

size_t Outputs::bytes() const {
  size_t values = tokens_.size() * (logit_count_ + hidden_width_);
  for (const auto& [sequence, vector] : embeddings_) values += vector.size();
  return values * sizeof(float);
}

namespace {

khipu_status get(const khipu_context* context, std::span<const float> (Outputs::*find)(int) const, int which,
                 const float** values, size_t* count) {
  return with_turn(context, [&](const khipu_context& self) {
    const float*& start = required(values, "values");
    const std::span<const float> found = (self.outputs.*find)(which);
    start = found.data();
    if (count != nullptr) *count = found.size();
  });
}

}  // namespace

khipu_status khipu_get_logits(const khipu_context* context, int32_t index, const float** values, size_t* count) {
  return get(context, &Outputs::logits, index, values, count);
}

khipu_status khipu_get_hidden(const khipu_context* context, int32_t index, const float** values, size_t* count) {
  return get(context, &Outputs::hidden, index, values, count);
}

khipu_status khipu_get_embedding(const khipu_context* context, khipu_sequence sequence, const float** values,
                                 size_t* count) {
  return get(context, &Outputs::embedding, sequence, values, count);
}
