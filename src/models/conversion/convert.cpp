#include "models/conversion/convert.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cctype>

#include "base/bytes.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "formats/printable.h"
#include "models/conversion/config.h"
#include "models/conversion/conversion.h"
#include "models/conversion/encoder_mapping.h"
#include "models/conversion/reranker_mapping.h"
#include "models/conversion/sampling_mapping.h"
#include "models/conversion/sentence_modules.h"
#include "models/family.h"
#include "models/model.h"
#include "tokenizer/import.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;

// One line that is redrawn, on a terminal only.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (percent_ >= 0) std::fputs("\r\x1b[K", stderr);
  }

  void show(uint64_t done, uint64_t total) {
    const auto percent = static_cast<int>(100 * done / total);
    if (!visible_ || percent == percent_) return;
    percent_ = percent;
    std::fputs(fmt::format("\r{:3}%  {} of {}\x1b[K", percent, format_bytes(done), format_bytes(total)).c_str(),
               stderr);
  }

 private:
  bool visible_ = isatty(STDERR_FILENO) != 0 && logs(LogLevel::kInfo);
  int percent_ = -1;
};

// Without the key, the class tells: NemotronHForCausalLM is of the type nemotron_h.
std::string model_type_of(const Settings& config) {
  if (config.has("model_type") || !config.is_array("architectures")) return config.text("model_type");
  std::string name = config.array<std::string>("architectures", config.items("architectures")).front();
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  for (const Family& family : families()) {
    for (const CheckpointKind& kind : family.checkpoints) {
      std::string letters(kind.model_type);
      std::erase(letters, '_');
      if (name == letters + "forcausallm") return std::string(kind.model_type);
    }
  }
  return config.text("model_type");
}

void run_mapping(const Settings& config, Converting& converting) {
  for (const char* key : {"quantization_config", "quantization"}) {
    const std::string method = config.section(key).text_or("quant_method", "unnamed method");
    if (!config.has(key) || method == "fp8" || method == "mxfp4") continue;
    fail("{}: the checkpoint is already quantised ({}: {}), which is not supported. Use the original or a GGUF file",
         config.source(), key, printable(method));
  }
  if (!config.flag_or("is_causal", true)) config.fail_unsupported("is_causal");

  const std::string model_type = model_type_of(config);
  const Conversion model(converting, config);
  std::set<std::string_view> known;
  const CheckpointKind* chosen = nullptr;
  for (const Family& family : families()) {
    for (const CheckpointKind& kind : family.checkpoints) {
      known.insert(kind.model_type);
      if (kind.model_type != model_type || (kind.claims != nullptr ? !kind.claims(model) : chosen != nullptr)) continue;
      converting.architecture = family.architecture;
      chosen = &kind;
    }
  }
  if (chosen == nullptr) {
    config.fail_unsupported("model_type", fmt::format("Choose a model of one of these: {}", fmt::join(known, ", ")));
  }
  converting.metadata.set("general.architecture", converting.architecture);
  chosen->map(model);
}

// A decoder that only embeds or scores texts is often saved without the output head that its config calls for.
void allow_missing_head(const Checkpoint& checkpoint, Metadata& config) {
  const auto is_head = [](const CheckpointTensor& tensor) { return tensor.name.ends_with("lm_head.weight"); };
  if (std::ranges::none_of(checkpoint.weights.tensors(), is_head)) config.set("tie_word_embeddings", true);
}

void warn_of_unused(const Safetensors& weights, const Converting& converting) {
  std::set<const CheckpointTensor*> used = converting.used;
  for (const CheckpointTensor& tensor : weights.tensors()) {
    if (tensor.scales != nullptr && used.contains(&tensor)) used.insert(tensor.scales);
    // For engines that also round activations to 8-bit floats.
    if (tensor.name.ends_with(".activation_scale")) used.insert(&tensor);
  }
  for (const CheckpointTensor& tensor : weights.tensors()) {
    if (used.contains(&tensor)) continue;
    log_warning("{}: {} of its tensors are left out, such as {}", converting.source,
                weights.tensors().size() - used.size(), printable(tensor.name));
    return;
  }
}

void write(Converting& converting, const ImportOptions& options, const fs::path& path) {
  std::atomic<const TensorRows*> current = nullptr;
  std::vector<OutputTensor> tensors;
  for (const auto& [name, rows] : converting.outputs) {
    tensors.push_back({.name = name, .shape = {rows.shape.rbegin(), rows.shape.rend()}});
    tensors.back().read_row = [&current, source = &rows](int64_t row, std::span<float> values) {
      if (row == 0) current = source;
      source->read(row, values);
    };
  }
  apply_mix({.file_type = options.file_type}, converting.metadata, tensors);
  for (size_t index = 0; index < tensors.size(); ++index) {
    // The source's own blocks are exact, and smaller than any that we could make.
    const TensorRows& rows = converting.outputs[index].second;
    if (!rows.read_packed || !(traits(tensors[index].type).quantised() || rows.packed_type == kIntegerTensor)) continue;
    tensors[index].type = rows.packed_type;
    tensors[index].read_packed = rows.read_packed;
  }
  GgufWriter writer(converting.metadata);
  for (OutputTensor& tensor : tensors) writer.add(std::move(tensor));

  log_info("importing {} as {} ({})", printable(options.name), file_type_name(options.file_type),
           format_bytes(writer.file_bytes()));
  ThreadPool pool(options.threads > 0 ? options.threads : default_thread_count());
  ProgressLine line;
  writer.write(path, pool, [&](uint64_t written, uint64_t total) {
    for (const std::span<const std::byte> bytes : current.load()->mapped) release_file_pages(bytes);
    line.show(written, total);
  });
}

}  // namespace

void convert_checkpoint(const Checkpoint& checkpoint, const ImportOptions& options, const fs::path& target) {
  Metadata config = read_config(checkpoint.folder / "config.json");
  Converting converting{
      .source = checkpoint.path.string(), .folder = checkpoint.folder, .metadata = Metadata(checkpoint.path.string())};
  for (const CheckpointTensor& tensor : checkpoint.weights.tensors()) converting.inputs.emplace(tensor.name, &tensor);
  const Conversion model(converting, Settings(config, ""));
  SentenceModules modules(checkpoint.folder);
  if (!modules.empty() || is_classifier(model)) allow_missing_head(checkpoint, config);
  run_mapping(model.config(), converting);
  modules.map(model);

  Metadata& metadata = converting.metadata;
  metadata.set(converting.architecture + ".vocab_size", static_cast<uint32_t>(converting.vocabulary_size));
  metadata.set("general.type", "model");
  metadata.set("general.name", options.name);
  metadata.set(kImportSourceKey, converting.source);
  map_sampling_advice(checkpoint.folder, metadata);
  import_tokenizer(checkpoint.folder, converting.vocabulary_size, metadata);
  map_decoder_classifier(model, metadata, options.name);
  warn_of_unused(checkpoint.weights, converting);

  // The loader is the one judge of whether the shapes fit the keys.
  const fs::path unchecked = fs::path(target) += ".unchecked";
  write(converting, options, unchecked);
  const Mapping written = Mapping::of_file(unchecked);
  if (family_of(metadata).output != Family::Output::kDrafts) {
    const Model trial(GgufFile(written.bytes(), converting.source + ", as imported"), {});
  }
  fs::rename(unchecked, target);
}

}  // namespace khipu
