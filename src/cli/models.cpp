#include <strings.h>

#include <algorithm>
#include <set>

#include "base/bytes.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/stored_models.h"
#include "formats/printable.h"
#include "hub/cache.h"
#include "hub/downloads.h"
#include "models/import.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;

void print_models(const std::vector<StoredModel>& models) {
  if (models.empty()) {
    return log_info("no models in {} or {}", hub_cache_folder().string(), imports_folder().string());
  }
  constexpr size_t kWholePath = 4096;
  size_t width = std::string_view("NAME").size();
  for (const StoredModel& model : models) width = std::max(width, printable(model.name()).size());
  const auto print_row = [&](const std::string& name, const std::string& kind, const std::string& size,
                             const std::string& path) {
    fmt::print("{:<{}}  {:<11}  {:>10}  {}\n", printable(name), width, kind, size, printable(path, kWholePath));
  };
  print_row("NAME", "KIND", "SIZE", "PATH");
  for (const StoredModel& model : models) print_row(model.name(), model.kind, format_bytes(model.bytes), model.path);
}

bool is_cached_repository(const std::string& name) { return std::ranges::count(cached_repositories(), name) > 0; }

bool same_place(const fs::path& listed, const fs::path& typed) {
  return !typed.empty() &&
         (fs::absolute(listed) / "").lexically_normal() == (fs::absolute(typed) / "").lexically_normal();
}

// The models that `word` stands for. It is an Error if there are none, or if they may be unrelated.
std::vector<const StoredModel*> find_named(const std::vector<StoredModel>& models, const std::string& word) {
  std::vector<const StoredModel*> named;
  std::set<std::string> names;
  for (const StoredModel& model : models) {
    const bool by_quant = word.starts_with(model.origin + ':') && strcasecmp(word.c_str(), model.name().c_str()) == 0;
    if (word != model.origin && !by_quant && !same_place(model.path, word)) continue;
    named.push_back(&model);
    if (!names.insert(model.name()).second && !is_cached_repository(word)) {
      fail("several models are called {}: name one by its path, as `khipu models` shows it", printable(model.name()));
    }
  }
  if (named.empty() && !is_cached_repository(word)) fail("there is no model {}: `khipu models` lists them", word);
  return named;
}

void remove_models(const std::vector<StoredModel>& models, const std::vector<std::string>& words) {
  if (words.empty()) fail("name the models to remove: `khipu models` lists them");
  // Nothing is removed unless every word is right.
  std::set<const StoredModel*> doomed;
  for (const std::string& word : words) {
    for (const StoredModel* model : find_named(models, word)) doomed.insert(model);
  }
  for (const StoredModel* model : doomed) {
    model->remove();
    log_info("removed {} ({}, {})", printable(model->name()), model->kind, format_bytes(model->bytes));
  }
  for (const std::string& word : words) {
    if (is_cached_repository(word)) remove_repository(word);
  }
}

}  // namespace

int models_command(Flags& flags) {
  bool removing = false;
  std::vector<std::string> words;
  flags.add_setter({.names = "ACTION", .help = "list or rm", .shown_default = "list"}, [&](const std::string& action) {
    removing = parse_choice(action, {"list", "ls", "rm", "remove"}) >= 2;
  });
  flags.add({.names = "MODEL",
             .help = "what to remove: a listed name or path. USER/REPO is all of that repository, with its imports"},
            words);
  flags.footer(
      "Downloads are in Hugging Face's cache, which other programs share: removing one removes it for them too.");
  flags.parse();

  if (!removing && !words.empty()) fail("unexpected argument \"{}\": see `khipu models --help`", words[0]);
  removing ? remove_models(stored_models(), words) : print_models(stored_models());
  return 0;
}

}  // namespace khipu
