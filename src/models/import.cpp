// An import is imports/NAME-TYPE-SOURCE/VERSION.gguf, where SOURCE is a hash of the checkpoint's path, and VERSION one
// of the state of its files. Whoever changes such a folder holds a lock on it.
#include "models/import.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "models/conversion/convert.h"
#include "models/conversion/sentence_modules.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;

// Raise this when the same checkpoint would give a different file: a change to a mapping, to the import of tokenizers,
// or to a quantiser. States that were saved with the old file must still open, and models/identity.h ties them to its
// tensors and to the keys of its architecture.
constexpr int kImporterVersion = 4;

// Empty if the folder cannot be listed.
std::set<fs::path> entries_of(const fs::path& folder) {
  std::error_code ignored;
  return {fs::directory_iterator(folder, ignored), fs::directory_iterator()};
}

std::set<fs::path> source_files(const Checkpoint& checkpoint) {
  std::set<fs::path> files = entries_of(checkpoint.folder / "additional_chat_templates");
  files.insert(checkpoint.weights.files().begin(), checkpoint.weights.files().end());
  for (const fs::path& path : SentenceModules(checkpoint.folder).files()) files.insert(path);
  for (const fs::path& path : entries_of(checkpoint.folder)) {
    for (const char* start : {"config.", "generation_config.", "tokenizer", "special_tokens_map.", "added_tokens.",
                              "chat_template.", "vocab.", "merges."}) {
      if (path.filename().string().starts_with(start)) files.insert(path);
    }
  }
  return files;
}

// The time of the last status change also catches a copy that has kept its size and its modification time.
std::string version_of(const Checkpoint& checkpoint) {
  std::string state = std::to_string(kImporterVersion);
  for (const fs::path& path : source_files(checkpoint)) {
    struct stat status = {};
    if (stat(path.c_str(), &status) != 0) continue;
    state += fmt::format("\n{} {} {}.{} {}.{}", path.string(), status.st_size, status.st_mtim.tv_sec,
                         status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  }
  return fmt::format("{:016x}", std::hash<std::string>()(state));
}

fs::path folder_for(const Checkpoint& checkpoint, const ImportOptions& options) {
  std::string name = options.name.substr(0, 100);
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '.' && letter != '_'; }, '-');
  return imports_folder() / fmt::format("{}-{}-{:016x}", name, file_type_name(options.file_type),
                                        std::hash<std::string>()(checkpoint.weights.files().front().string()));
}

// Links in the folder's path are resolved, but not a file's own: in Hugging Face's cache it leads to a nameless blob.
Checkpoint open_checkpoint(const fs::path& named) {
  const bool is_folder = fs::is_directory(named);
  const fs::path folder = fs::weakly_canonical(is_folder ? fs::absolute(named) : fs::absolute(named).parent_path());
  const fs::path path = is_folder ? folder : folder / named.filename();
  return {path, folder, Safetensors(path)};
}

bool is_sound(const fs::path& path) {
  if (!fs::exists(path)) return false;
  try {
    const GgufFile file(path);
    return true;
  } catch (const Error& error) {
    log_debug("{}", error.what());
    return false;
  }
}

// Makes the folder if need be. The system drops the lock when its process ends, in whatever way.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder) {
    while (!acquire(folder)) {
      if (descriptor_ >= 0) close(descriptor_);
    }
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { close(descriptor_); }

 private:
  // False if the holder before us has removed the folder.
  bool acquire(const fs::path& folder) {
    fs::create_directories(folder);
    descriptor_ = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor_ < 0 && errno == ENOENT) return false;
    if (descriptor_ < 0) fail("cannot open {}: {}", folder.string(), errno_text());
    // A file system without locks gives another error. One process at a time can still import there.
    if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      log_info("waiting for another process that is importing this model");
      flock(descriptor_, LOCK_EX);
    }
    struct stat held = {};
    struct stat named = {};
    return fstat(descriptor_, &held) == 0 && stat(folder.c_str(), &named) == 0 && held.st_ino == named.st_ino;
  }

  int descriptor_ = -1;
};

void make_import(const Checkpoint& checkpoint, const ImportOptions& options, const fs::path& target) {
  const fs::path folder = target.parent_path();
  const FolderLock lock(folder);
  if (is_sound(target)) return;
  // An older version, or what a killed import has left. Neither can be used again, and the new one needs the room.
  for (const fs::path& stale : entries_of(folder)) fs::remove(stale);
  try {
    convert_checkpoint(checkpoint, options, target);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
    throw;
  }
  malloc_trim(0);  // a parsed tokenizer.json can outweigh all else that a chat allocates
}

ImportedModel describe_import(const fs::path& path) {
  std::error_code ignored;
  const uint64_t bytes = fs::file_size(path, ignored);
  ImportedModel model{.path = path, .name = path.parent_path().filename(), .bytes = ignored ? 0 : bytes};
  try {
    const GgufFile file(path);
    model.file_type =
        file_type_name(parse_file_type(std::to_string(file.metadata().get<uint32_t>("general.file_type"))));
    model.name = file.metadata().get<std::string>("general.name");
    model.source = file.metadata().get<std::string>(kImportSourceKey);
  } catch (const Error& error) {
    log_debug("{}", error.what());  // it is listed all the same, so that it can be removed
  }
  return model;
}

}  // namespace

bool is_checkpoint(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) || path.string().ends_with(".safetensors") ||
         path.string().ends_with(".safetensors.index.json");
}

fs::path imports_folder() { return cache_folder() / "imports"; }

fs::path import_checkpoint(const fs::path& checkpoint, const ImportOptions& options) {
  try {
    const Checkpoint opened = open_checkpoint(checkpoint);
    ImportOptions named = options;
    if (named.name.empty()) named.name = opened.folder.filename();
    fs::path target = folder_for(opened, named) / (version_of(opened) + ".gguf");
    if (!is_sound(target)) make_import(opened, named, target);
    return target;
  } catch (const fs::filesystem_error& error) {
    fail("cannot import {}: {}: {}. Imports go under KHIPU_CACHE, if it is set", checkpoint.string(),
         error.path1().string(), error.code().message());
  }
}

std::vector<ImportedModel> list_imports() {
  std::vector<ImportedModel> models;
  for (const fs::path& folder : entries_of(imports_folder())) {
    for (const fs::path& path : entries_of(folder)) models.push_back(describe_import(path));
  }
  return models;
}

void remove_import(const ImportedModel& model) {
  try {
    const FolderLock lock(model.path.parent_path());
    fs::remove(model.path);
    if (fs::is_empty(model.path.parent_path())) fs::remove(model.path.parent_path());
  } catch (const fs::filesystem_error& error) {
    fail("cannot remove {}: {}", model.path.string(), error.code().message());
  }
}

}  // namespace khipu
