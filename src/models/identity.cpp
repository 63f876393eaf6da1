#include "models/identity.h"

#include <map>
#include <set>

#include "base/bytes.h"
#include "memory/digest.h"

namespace khipu {
namespace {

constexpr size_t kWholeTensorBytes = 256 * kKiB;
constexpr size_t kSamples = 16;
constexpr size_t kSampleBytes = 4 * kKiB;

template <class... Numbers>
void add_numbers(Digester& digester, Numbers... numbers) {
  (digester.add(std::as_bytes(std::span(&numbers, 1))), ...);
}

void add_sized(Digester& digester, std::span<const std::byte> bytes) {
  add_numbers(digester, uint64_t{bytes.size()});
  digester.add(bytes);
}

uint64_t weights_digest(const GgufFile& file) {
  std::map<std::string_view, const GgufTensor*> by_name;
  for (const GgufTensor& tensor : file.tensors()) by_name[tensor.name] = &tensor;
  Digester digester;
  for (const auto& [name, tensor] : by_name) {
    const std::span<const std::byte> bytes = tensor->bytes;
    add_sized(digester, std::as_bytes(std::span(name)));
    add_numbers(digester, static_cast<uint32_t>(tensor->type), uint64_t{bytes.size()});
    if (bytes.size() <= kWholeTensorBytes) {
      digester.add(bytes);
      continue;
    }
    for (size_t sample = 0; sample < kSamples; ++sample) {
      digester.add(bytes.subspan((bytes.size() - kSampleBytes) * sample / (kSamples - 1), kSampleBytes));
    }
  }
  return digester.digest();
}

// Only LongRoPE's rows depend on the length of the context.
bool uses_long_factors(const Model& model, const std::string& prefix) {
  if (model.file().find_tensor("rope_factors_long.weight") == nullptr) return false;
  const auto stated = model.metadata().get_or<int64_t>(prefix + "rope.scaling.original_context_length", 0);
  return model.context_length() > (stated > 0 ? stated : model.trained_context_length());
}

std::string own_prefix(const Metadata& metadata) { return metadata.get<std::string>("general.architecture") + "."; }

void add_keys(Digester& digester, const Metadata& metadata, const std::string& prefix) {
  std::map<std::string_view, const MetadataValue*> by_key;
  for (const Metadata::Entry& entry : metadata.entries()) {
    if (entry.key.starts_with(prefix)) by_key[entry.key] = &entry.value;
  }
  for (const auto& [key, value] : by_key) {
    add_sized(digester, std::as_bytes(std::span(key)));
    add_sized(digester, value->encoded_items());
  }
}

// Nothing is added for a model that has neither adapters nor a drafter.
void add_attachments(Digester& digester, const Model& model, const ModelOptions& options) {
  const std::deque<GgufFile>& files = model.attached_files();
  for (size_t index = 0; index < options.adapters.size(); ++index) {
    add_numbers(digester, weights_digest(files[index]), options.adapters[index].scale);
    add_keys(digester, files[index].metadata(), "adapter.");
  }
  if (!model.network().draft) return;
  add_numbers(digester, options.draft_file.empty() ? 0 : weights_digest(files.back()));
  if (!options.draft_file.empty()) add_keys(digester, files.back().metadata(), own_prefix(files.back().metadata()));
}

uint64_t settings_digest(const Model& model, const ModelOptions& options) {
  const std::string prefix = own_prefix(model.metadata());
  Digester digester;
  add_keys(digester, model.metadata(), prefix);
  const RopeOptions& rope = options.rope;
  add_numbers(digester, static_cast<uint32_t>(options.key_type), static_cast<uint32_t>(options.value_type),
              rope.scaling ? static_cast<int32_t>(*rope.scaling) : -1, rope.frequency_base, rope.frequency_scale,
              rope.yarn_original_context, rope.yarn_extrapolation, rope.yarn_attention_factor, rope.yarn_beta_fast,
              rope.yarn_beta_slow, static_cast<uint32_t>(uses_long_factors(model, prefix)));
  add_attachments(digester, model, options);
  return digester.digest();
}

}  // namespace

StateIdentity state_identity(const Model& model, const ModelOptions& options) {
  return {weights_digest(model.file()), settings_digest(model, options)};
}

std::vector<uint64_t> cache_identity(const Model& model, const ModelOptions& options) {
  std::set<std::string> sampled_files;
  const auto note_sampled = [&](const GgufFile& file) {
    for (const GgufTensor& tensor : file.tensors()) {
      if (tensor.bytes.size() > kWholeTensorBytes) sampled_files.insert(tensor.source);
    }
  };
  note_sampled(model.file());
  for (const GgufFile& file : model.attached_files()) note_sampled(file);
  Digester times;
  for (const std::string& file : sampled_files) {
    add_numbers(times, std::filesystem::last_write_time(file).time_since_epoch().count());
  }
  const StateIdentity identity = state_identity(model, options);
  return {identity.model, identity.settings, times.digest(), kArithmeticVersion};
}

}  // namespace khipu
