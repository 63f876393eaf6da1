#include "api/model.h"

#include <unistd.h>

#include "models/import.h"

using namespace khipu;
using namespace khipu::api;

namespace khipu::api {
namespace {

GgufFile open_file(const char* path, const khipu_model_options& options) {
  ImportOptions import;
  if (options.import_type != nullptr) import.file_type = parse_file_type(options.import_type);
  const std::vector<std::string> overrides = texts_of(options.overrides, options.override_count, "overrides");
  if (access(path, R_OK) != 0) fail_with(KHIPU_FILE_ERROR, "cannot open {}: {}", path, errno_text());
  GgufFile file = blaming(KHIPU_BAD_MODEL, [&] {
    return GgufFile(is_checkpoint(path) ? import_checkpoint(path, import) : std::filesystem::path(path));
  });
  apply_overrides(overrides, file.metadata());
  return file;
}

}  // namespace

LoadedModel::LoadedModel(GgufFile file, const khipu_model_options& options)
    : file_(std::move(file)), repack_(!options.no_repack) {
  if (options.part == KHIPU_MODEL_METADATA) return;
  if (options.part == KHIPU_MODEL_WHOLE) {
    description_ = described_.emplace(file_, ModelOptions()).description();
    for (const std::string& label : described_->readout().labels) labels_.push_back(label.c_str());
  }
  // A model without one still runs on ids and embeddings.
  if (options.part == KHIPU_MODEL_VOCABULARY || metadata().has("tokenizer.ggml.tokens")) tokenizer_.emplace(metadata());
}

const Tokenizer& LoadedModel::tokenizer() const {
  if (!tokenizer_) fail_with(KHIPU_REFUSED, "{} has no vocabulary, or was loaded without it", file_.source());
  return *tokenizer_;
}

const Model& LoadedModel::described() const {
  if (!described_) fail_with(KHIPU_REFUSED, "{} was not loaded whole", file_.source());
  return *described_;
}

khipu_model_info LoadedModel::info() const {
  const Model& model = described();
  const Network& network = model.network();
  const auto tables = std::span(network.memory.tables).subspan(kFirstSequenceTable);
  return {.description = description_.c_str(),
          .parameters = model.parameters(),
          .weight_bytes = model.weight_bytes(),
          .trained_context_length = model.trained_context_length(),
          .input_width = network.main().input_width,
          .hidden_width = network.main().hidden_width(),
          .logit_count = network.decoder ? network.decoder->output_width() : 0,
          .pooling = KHIPU_POOLING_NONE + static_cast<int>(model.readout().pooling),
          .decoder_start_token = model.decoder_start_token().value_or(KHIPU_NO_TOKEN),
          .has_encoder = network.encoder.has_value(),
          .has_decoder = network.decoder.has_value(),
          .has_attention_rows = !tables.empty(),
          .has_window = std::ranges::any_of(tables, [](const Table& table) { return table.retention != Window{}; }),
          .has_recurrent_state = network.memory.state_bytes > 0,
          .labels = labels_.data(),
          .label_count = labels_.size()};
}

}  // namespace khipu::api

khipu_status khipu_model_load(const char* path, const khipu_model_options* options, khipu_model** model) {
  return guarded([&] {
    required(model, "model") = nullptr;
    const khipu_model_options chosen = read_struct(options, "options");
    check_range(chosen.part, KHIPU_MODEL_WHOLE, KHIPU_MODEL_METADATA, "part");
    const GgufFile file = open_file(&required(path, "path"), chosen);
    *model = new khipu_model{blaming(KHIPU_BAD_MODEL, [&] { return std::make_shared<LoadedModel>(file, chosen); })};
  });
}

void khipu_model_free(khipu_model* model) { delete model; }

khipu_status khipu_model_get_info(const khipu_model* model, khipu_model_info* info) {
  return guarded([&] { write_struct(loaded(model).info(), info, "info"); });
}
