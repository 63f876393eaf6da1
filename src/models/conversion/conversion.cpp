#include "models/conversion/conversion.h"

#include <algorithm>
#include <cstring>

#include "base/bytes.h"
#include "base/error.h"
#include "base/mapping.h"

namespace khipu {
namespace {

// Both may be larger than the memory that an import should take.
bool same_tensor(const CheckpointTensor& left, const CheckpointTensor& right) {
  constexpr size_t kPieceBytes = 8 * kMiB;
  if (left.shape != right.shape || left.dtype != right.dtype) return false;
  bool same = true;
  for (size_t offset = 0; same && offset < left.bytes.size(); offset += kPieceBytes) {
    const size_t size = std::min(kPieceBytes, left.bytes.size() - offset);
    same = std::memcmp(&left.bytes[offset], &right.bytes[offset], size) == 0;
    for (const CheckpointTensor* tensor : {&left, &right}) {
      if (tensor->in_mapped_file) release_file_pages(tensor->bytes.subspan(offset, size));
    }
  }
  return same;
}

}  // namespace

void Conversion::set(std::string_view key, MetadataValue value) const {
  converting_->metadata.set(written().whole(key), std::move(value));
}

void Conversion::replace_prefix(std::string_view prefix, std::string_view replacement) const {
  decltype(converting_->inputs) renamed;
  for (const auto& [name, tensor] : converting_->inputs) {
    const std::string changed = name.starts_with(prefix) ? std::string(replacement) + name.substr(prefix.size()) : name;
    const auto [place, is_new] = renamed.emplace(changed, tensor);
    if (!is_new && name.starts_with(prefix)) place->second = tensor;
  }
  converting_->inputs = std::move(renamed);
}

void Conversion::ignore(std::string_view start) const {
  const std::string whole = from_ + std::string(start);
  const auto& inputs = converting_->inputs;
  for (auto input = inputs.lower_bound(whole); input != inputs.end() && input->first.starts_with(whole); ++input) {
    converting_->used.insert(input->second);
  }
}

Conversion Conversion::under(std::string_view from, std::string_view to) const {
  Conversion part = *this;
  part.from_ += from;
  part.to_ += to;
  return part;
}

std::vector<Conversion> Conversion::layers(std::string_view module) const {
  std::vector<Conversion> layers(written().count("block_count", kMaxLayers), *this);
  for (size_t index = 0; index < layers.size(); ++index) {
    layers[index].from_ = fmt::format("{}.{}.", module, index);
    layers[index].to_ = fmt::format("blk.{}.", index);
  }
  return layers;
}

const CheckpointTensor& Conversion::take(std::string_view name) const {
  const auto input = converting_->inputs.find(from_ + std::string(name));
  if (input == converting_->inputs.end()) {
    fail("{}: tensor {}{} is missing, and config.json calls for it. Download the checkpoint again", converting_->source,
         from_, name);
  }
  converting_->used.insert(input->second);
  return *input->second;
}

void Conversion::add(std::string_view name, TensorRows rows) const {
  converting_->outputs.emplace_back(to_ + std::string(name), std::move(rows));
}

TensorRows* Conversion::added(std::string_view name) const {
  const std::string whole = to_ + std::string(name);
  for (auto& [output, rows] : converting_->outputs) {
    if (output == whole) return &rows;
  }
  return nullptr;
}

void Conversion::map(std::initializer_list<ModuleRule> rules) const {
  for (const ModuleRule& rule : rules) {
    add(fmt::format("{}.weight", rule.to), rule.transform(take(fmt::format("{}.weight", rule.from))));
    const std::string bias = fmt::format("{}.bias", rule.from);
    if (has(bias)) add(fmt::format("{}.bias", rule.to), rule.transform(take(bias)));
  }
}

void Conversion::map_embeddings(std::string_view module, bool tied) const {
  constexpr std::string_view kHead = "lm_head.weight";
  const std::string name = fmt::format("{}.weight", module);
  const CheckpointTensor& table = take(tied && !has(name) && has(kHead) ? kHead : name);
  converting_->vocabulary_size = table.matrix().rows;
  add("token_embd.weight", unchanged(table));
  // As in transformers, a head that differs from the table is kept, whatever the config says.
  if (!tied || (has(kHead) && !same_tensor(table, take(kHead)))) map({{"lm_head", "output"}});
}

}  // namespace khipu
