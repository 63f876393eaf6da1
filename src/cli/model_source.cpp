#include "cli/model_source.h"

namespace khipu {

void add_model_source_flags(Flags& flags, ModelSource& source) {
  flags.group("Model");
  // Variables are applied before flags, so one that is typed overrules the other's variable.
  flags.add_setter({"-m,--model", "PATH", "a GGUF file, a checkpoint folder or a .safetensors file", "LLAMA_ARG_MODEL"},
                   [&](const std::string& path) {
                     source.path = path;
                     if (flags.given("-m")) source.repository.clear();
                   });
  flags.add({"-hf,-hfr,--hf-repo", "USER/REPO[:QUANT]",
             "a model on Hugging Face. QUANT picks a GGUF file (without it Q4_K_M, then Q8_0, then the first), or is "
             "the import type if the repository has none",
             "LLAMA_ARG_HF_REPO"},
            source.repository);
  flags.add({"-hff,--hf-file", "FILE", "an exact file of that repository", "LLAMA_ARG_HF_FILE"},
            source.repository_file);
  flags.add({"-hft,--hf-token", "TOKEN", "an access token", "", "HF_TOKEN, else the one saved by `hf auth login`"},
            source.token);
  flags.add({"--offline", "", "use only what is already downloaded", "LLAMA_ARG_OFFLINE"}, source.offline);
  flags.add({"--import-type", "TYPE", "the weight type that a safetensors checkpoint is imported to", "", "Q8_0"},
            source.import_type);
}

std::filesystem::path resolve_model(const ModelSource& source) {
  if (source.path.empty()) fail("no model: give -m PATH");
  return source.path;
}

}  // namespace khipu
