#include "cli/stored_models.h"

#include <algorithm>

#include "hub/downloads.h"
#include "models/import.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;

// Of a split model only the first shard counts, and an image encoder is no model.
bool is_model_file(const fs::path& path) {
  const std::string name = path.filename().string();
  const size_t of = name.rfind("-of-");
  const bool is_later_shard =
      of != std::string::npos && name.size() == of + 14 && !name.substr(0, of).ends_with("-00001");
  return path.extension() == ".gguf" && !is_later_shard && !name.starts_with('.') && !name.starts_with("mmproj");
}

// What cannot be read is left out.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code ignored;
  std::vector<fs::path> entries(fs::directory_iterator(folder, ignored), {});
  std::ranges::sort(entries);
  return entries;
}

}  // namespace

std::vector<StoredModel> stored_models() {
  std::vector<StoredModel> models;
  for (const Download& download : list_downloads()) {
    const char* kind = download.kind == Download::Kind::kGguf         ? "gguf"
                       : download.kind == Download::Kind::kCheckpoint ? "safetensors"
                                                                      : "unfinished";
    models.push_back({download.repository, download.quant, kind, download.bytes, download.path,
                      [download] { remove_download(download); }});
  }
  for (const ImportedModel& model : list_imports()) {
    const std::string origin = model.name.empty() ? model.path.stem().string() : model.name;
    models.push_back({origin, model.file_type, "import", model.bytes, model.path, [model] { remove_import(model); }});
  }
  std::ranges::stable_sort(models, {}, &StoredModel::origin);
  return models;
}

std::map<std::string, ModelSource> runnable_models(const fs::path& folder) {
  std::map<std::string, ModelSource> models;
  for (const StoredModel& model : stored_models()) {
    if (model.kind == "unfinished") continue;
    // By its repository, a checkpoint shares its import with -hf.
    models[model.name()] = model.kind == "safetensors" ? ModelSource{.repository = model.origin, .offline = true}
                                                       : ModelSource{.path = model.path};
  }
  for (const fs::path& entry : entries_of(folder)) {
    const std::vector<fs::path> inside = entries_of(entry);
    if (const auto file = std::ranges::find_if(inside, is_model_file); file != inside.end()) {
      models[entry.filename()] = {.path = *file};
    } else if (std::ranges::count(inside, entry / "config.json") > 0) {
      models[entry.filename()] = {.path = entry};
    } else if (is_model_file(entry)) {
      models[entry.stem()] = {.path = entry};
    }
  }
  return models;
}

}  // namespace khipu
