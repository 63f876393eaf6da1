#include "cli/model_source.h"

#include "base/log.h"
#include "hub/hub.h"
#include "models/conversion/config.h"
#include "models/family.h"
#include "models/import.h"

namespace khipu {
namespace {

std::filesystem::path import_if_needed(const std::filesystem::path& path, const std::string& type,
                                       const std::string& name) {
  if (!is_checkpoint(path)) return path;
  ImportOptions options{.name = name};
  if (!type.empty()) options.file_type = parse_file_type(type);
  return import_checkpoint(path, options);
}

// What can be known before gigabytes of weights are downloaded.
void check_importable(const std::filesystem::path& folder, const std::string& type) {
  if (!type.empty()) parse_file_type(type);
  const auto model_type = read_config(folder / "config.json").get<std::string>("model_type");
  for (const Family& family : families()) {
    for (const CheckpointKind& kind : family.checkpoints) {
      if (kind.model_type == model_type) return;
    }
  }
  fail("its model_type \"{}\" is not supported. Choose a model of a family in docs/models.md", model_type);
}

std::filesystem::path resolve_repository(const ModelSource& source) {
  HubRequest request = parse_hub_request(source.repository);
  request.file = source.repository_file;
  request.token = source.token;
  request.offline = source.offline;
  const std::string type = request.quant.empty() ? source.import_type : request.quant;
  request.check_checkpoint = [&](const std::filesystem::path& folder) {
    try {
      check_importable(folder, type);
    } catch (const Error& error) {
      fail("{} has no GGUF model, and cannot be imported: {}", request.repository, error.what());
    }
  };
  return import_if_needed(fetch_model(request), type, request.repository);
}

// As in `-m Qwen/Qwen3-0.6B`, where there is no folder Qwen.
bool is_misplaced_repository(const std::filesystem::path& path) {
  std::error_code ignored;
  return path.is_relative() && std::distance(path.begin(), path.end()) == 2 && path.extension() != ".gguf" &&
         !std::filesystem::exists(path.parent_path(), ignored);
}

}  // namespace

void add_model_source_flags(Flags& flags, ModelSource& source) {
  flags.group("Model");
  // Variables are applied before flags, so a typed -m or -hf overrules the other's variable.
  flags.add_setter({"-m,--model", "PATH", "a GGUF file, a checkpoint folder or a .safetensors file", "LLAMA_ARG_MODEL"},
                   [&](const std::string& path) {
                     source.path = path;
                     if (flags.given("-m") && !flags.given("-hf")) source.repository.clear();
                   });
  flags.add_setter({"-hf,-hfr,--hf-repo", "USER/REPO[:QUANT]",
                    "a model on Hugging Face. QUANT picks a GGUF file (without it Q4_K_M, then Q8_0, then the first), "
                    "or is the import type if the repository has none",
                    "LLAMA_ARG_HF_REPO"},
                   [&](const std::string& repository) {
                     source.repository = repository;
                     if (flags.given("-hf") && !flags.given("-m")) source.path.clear();
                   });
  flags.add({"-hff,--hf-file", "FILE", "an exact file of that repository", "LLAMA_ARG_HF_FILE"},
            source.repository_file);
  flags.add({"-hft,--hf-token", "TOKEN", "an access token", "", "HF_TOKEN, else the one saved by `hf auth login`"},
            source.token);
  flags.add({"--offline", "", "use only what is already downloaded", "LLAMA_ARG_OFFLINE"}, source.offline);
  flags.add_setter(
      {"--import-type", "TYPE", "what a safetensors checkpoint is imported to: " + file_type_choices(), "",
       source.import_type.empty() ? std::string(file_type_name(ImportOptions().file_type)) : source.import_type},
      [&](const std::string& type) { source.import_type = file_type_name(parse_file_type(type)); });
}

std::filesystem::path resolve_model(const ModelSource& source) {
  if (source.path.empty() && source.repository.empty()) fail("no model is named: give -m PATH or -hf USER/REPO");
  if (!source.path.empty() && !source.repository.empty()) fail("both -m and -hf name a model: give only one");
  if (is_misplaced_repository(source.path)) {
    fail("there is no file or folder {0}. For a model on Hugging Face, give -hf {0}", source.path.string());
  }
  std::filesystem::path path =
      source.path.empty() ? resolve_repository(source) : import_if_needed(source.path, source.import_type, "");
  log_debug("model: {}", path.string());
  return path;
}

}  // namespace khipu
