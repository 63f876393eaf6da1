#include "hub/choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"

namespace khipu {
namespace {

constexpr std::string_view kGguf = ".gguf";
// GGUF files that go beside a model: vision projectors, importance matrices and draft heads.
constexpr std::array kSideFileWords = {"mmproj", "imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"};
constexpr std::array kNeededByImport = {"config.json", "tokenizer.json"};
constexpr std::array kReadByImport = {"tokenizer_config.json", "generation_config.json", "special_tokens_map.json",
                                      "chat_template.jinja",   "chat_template.json",     "modules.json"};

std::string capitals(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return text;
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

std::string some_of(const std::vector<std::string>& names) {
  constexpr size_t kMost = 40;
  const size_t shown = std::min(names.size(), kMost);
  return fmt::format("{}{}", fmt::join(names.begin(), names.begin() + shown, ", "),
                     shown < names.size() ? ", ..." : "");
}

template <class Wanted>
std::vector<std::string> paths_where(const Listing& listing, const Wanted& wanted) {
  std::vector<std::string> paths;
  for (const RepositoryFile& file : listing.files) {
    if (wanted(file.path)) paths.push_back(file.path);
  }
  return paths;
}

bool starts_gguf_model(const std::string& path) {
  const std::string name = path.substr(path.rfind('/') + 1);
  return name.ends_with(kGguf) && GgufName(path).shard == 1 &&
         std::ranges::none_of(kSideFileWords, [&](const char* word) { return name.find(word) != std::string::npos; });
}

Choice with_shards(const std::string& path, const Listing& listing, const std::string& repository) {
  const GgufName name(path);
  if (name.shards == 1) return {path};
  std::set<std::string_view> present;
  for (const RepositoryFile& file : listing.files) present.insert(file.path);
  std::vector<std::string> shards;
  for (int shard = 1; shard <= name.shards; ++shard) {
    shards.push_back(fmt::format("{}-{:05}-of-{:05}{}", name.stem, shard, name.shards, kGguf));
    if (!present.contains(shards.back())) fail("{} lacks the shard {}", repository, shards.back());
  }
  return {shards.front(), {shards.begin() + 1, shards.end()}};
}

// sentence-transformers keeps each module in a folder such as 1_Pooling or 2_Dense.
bool is_module_file(std::string_view path) {
  const size_t digits = path.find_first_not_of("0123456789");
  const size_t slash = path.find('/');
  if (digits == 0 || slash == std::string_view::npos || path[digits] != '_') return false;
  return path.substr(slash + 1) == "config.json" || path.substr(slash + 1) == "model.safetensors";
}

Choice with_configuration(const std::string& path, const Listing& listing, const std::string& repository) {
  Choice choice{path};
  const std::string folder = folder_of(path);
  for (const char* name : kNeededByImport) {
    choice.companions.push_back(folder + name);
    if (listing.find(choice.companions.back()) == nullptr) {
      fail("{} has no {}, which an import needs: look for a GGUF version of the model", repository,
           choice.companions.back());
    }
  }
  for (const char* name : kReadByImport) {
    if (listing.find(folder + name) != nullptr) choice.companions.push_back(folder + name);
  }
  const std::string templates = folder + "additional_chat_templates/";
  for (const RepositoryFile& file : listing.files) {
    const bool is_template = folder_of(file.path) == templates && file.path.ends_with(".jinja");
    if (is_template || (file.path.starts_with(folder) && is_module_file(file.path.substr(folder.size()))))
      choice.companions.push_back(file.path);
  }
  return choice;
}

// Whether the path has the quant before a `.` or a `-`, and with `whole` also after no letter.
bool has_quant(const std::string& model, const std::string& quant, bool whole) {
  const std::string path = ' ' + capitals(model);
  for (const char end : {'.', '-'}) {
    const std::string word = capitals(quant) + end;
    for (size_t at = path.find(word, 1); at != std::string::npos; at = path.find(word, at + 1)) {
      if (!whole || std::isalpha(static_cast<unsigned char>(path[at - 1])) == 0) return true;
    }
  }
  return false;
}

// Null if no path has the quant. F16 finds BF16 only if there is nothing better.
const std::string* find_quant(const std::vector<std::string>& models, const std::string& quant) {
  for (const bool whole : {true, false}) {
    for (const std::string& model : models) {
      if (has_quant(model, quant, whole)) return &model;
    }
  }
  return nullptr;
}

std::string choose_gguf(const std::vector<std::string>& models, const HubRequest& request) {
  if (request.quant.empty()) {
    for (const char* quant : {"Q4_K_M", "Q8_0"}) {
      if (const std::string* model = find_quant(models, quant)) return *model;
    }
    return models.front();
  }
  if (const std::string* model = find_quant(models, request.quant)) return *model;
  fail("{} has no {} file. Its models are: {}", request.repository, request.quant, some_of(models));
}

std::string choose_weights(const Listing& listing, const std::string& repository) {
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (listing.find(name) != nullptr) return name;
  }
  const auto weights = paths_where(
      listing, [](const std::string& path) { return Choice{path}.is_checkpoint() && !is_module_file(path); });
  if (weights.empty()) fail("{} has neither a GGUF model nor safetensors weights", repository);
  if (weights.size() > 1) fail("{} has several sets of weights. Name one with -hff: {}", repository, some_of(weights));
  return weights.front();
}

}  // namespace

GgufName::GgufName(std::string_view path) : stem(path) {
  if (!path.ends_with(kGguf)) return;
  stem.resize(stem.size() - kGguf.size());
  constexpr std::string_view kPattern = "-#####-of-#####";
  if (stem.size() <= kPattern.size()) return;
  const std::string suffix = stem.substr(stem.size() - kPattern.size());
  const auto fits = [](char letter, char wanted) {
    return wanted == '#' ? letter >= '0' && letter <= '9' : letter == wanted;
  };
  if (!std::ranges::equal(suffix, kPattern, fits) || suffix.ends_with("00000")) return;
  shard = std::stoi(suffix.substr(kPattern.find('#')));
  shards = std::stoi(suffix.substr(kPattern.rfind('-') + 1));
  stem.resize(stem.size() - kPattern.size());
}

std::string GgufName::quant() const { return capitals(stem.substr(stem.find_last_of("-./") + 1)); }

Choice choose_model(const Listing& listing, const HubRequest& request) {
  const std::vector<std::string> models = paths_where(listing, starts_gguf_model);
  std::string path = request.file;
  if (path.empty()) {
    path = models.empty() ? choose_weights(listing, request.repository) : choose_gguf(models, request);
  } else if (listing.find(path) == nullptr) {
    fail("{} has no file {}{}", request.repository, path, models.empty() ? "" : ". Its models are: " + some_of(models));
  }
  return Choice{path}.is_checkpoint() ? with_configuration(path, listing, request.repository)
                                      : with_shards(path, listing, request.repository);
}

std::vector<std::string> weight_files(const Choice& choice, const std::filesystem::path& snapshot) {
  if (!choice.is_index()) return {};
  std::vector<std::string> paths = read_weight_files(snapshot / choice.model);
  for (std::string& path : paths) path.insert(0, folder_of(choice.model));
  return paths;
}

}  // namespace khipu
