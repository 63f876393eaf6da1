#include "hub/listing.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"

namespace khipu {
namespace {

bool is_safe_path(std::string_view path) {
  const auto unsafe = [](unsigned char letter) { return letter < ' ' || letter == 0x7f || letter == '\\'; };
  const std::string enclosed = fmt::format("/{}/", path);
  const auto holds = [&](const char* part) { return enclosed.find(part) != std::string::npos; };
  return std::ranges::none_of(path, unsafe) && !holds("//") && !holds("/./") && !holds("/../");
}

// Runs `read`, and turns a missing key or a wrong type into an Error.
template <class Read>
auto reading(const std::string& source, const Read& read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    fail("{} is not laid out as expected: {}", source, error.what());
  }
}

std::string commit_of(const Json& answer, const std::string& source) {
  auto commit = answer.at("sha").get<std::string>();
  if (!is_hash(commit, kSha1Digits)) fail("{} names a commit that is not 40 hexadecimal digits", source);
  return commit;
}

std::vector<RepositoryFile> files_of(const Json& tree, const std::string& source) {
  std::vector<RepositoryFile> files;
  for (const Json& entry : tree.get_ref<const Json::array_t&>()) {
    if (entry.at("type") != "file") continue;
    const bool large = entry.contains("lfs") && !entry["lfs"].is_null();
    const Json& content = large ? entry["lfs"] : entry;
    RepositoryFile file{entry.at("path").get<std::string>(), 0, content.at("oid").get<std::string>()};
    const Json& size = content.contains("size") ? content["size"] : entry.at("size");
    if (!is_safe_path(file.path)) {
      log_warning("{} lists a path that is not safe to store, which is ignored: {}", source, entry["path"].dump());
      continue;
    }
    if (!size.is_number_unsigned()) fail("{} gives {} no proper size", source, file.path);
    file.bytes = size.get<uint64_t>();
    if (file.hash.find_first_not_of('*') == std::string::npos) {
      file.hash.clear();
    } else if (!is_hash(file.hash, large ? kSha256Digits : kSha1Digits)) {
      fail("{} gives {} no proper checksum", source, file.path);
    }
    files.push_back(std::move(file));
  }
  return files;
}

}  // namespace

const RepositoryFile* Listing::find(std::string_view path) const {
  const auto found = std::ranges::find(files, path, &RepositoryFile::path);
  return found == files.end() ? nullptr : &*found;
}

bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string parse_commit(std::string_view answer, const std::string& source) {
  return reading(source, [&] { return commit_of(parse_json(answer, source), source); });
}

std::vector<RepositoryFile> parse_tree(std::string_view answer, const std::string& source) {
  return reading(source, [&] { return files_of(parse_json(answer, source), source); });
}

// In the hub's own shapes, so that it is checked in the same way when read back.
std::string listing_text(const Listing& listing) {
  Json tree = Json::array();
  for (const RepositoryFile& file : listing.files) {
    Json entry = {{"type", "file"}, {"path", file.path}, {"size", file.bytes}};
    (file.hash.size() == kSha256Digits ? entry["lfs"] : entry)["oid"] = file.hash;
    tree.push_back(std::move(entry));
  }
  return Json{{"sha", listing.commit}, {"tree", std::move(tree)}}.dump();
}

Listing read_listing(const std::filesystem::path& path) {
  const Json saved = read_json(path);
  return reading(path, [&] { return Listing{commit_of(saved, path), files_of(saved.at("tree"), path)}; });
}

std::vector<std::string> read_weight_files(const std::filesystem::path& index) {
  const Json contents = read_json(index);
  std::set<std::string> names;
  reading(index, [&] {
    for (const Json& name : contents.at("weight_map")) names.insert(name.get<std::string>());
  });
  if (!std::ranges::all_of(names, is_safe_path)) fail("{} names a file outside its folder", index.string());
  return {names.begin(), names.end()};
}

}  // namespace khipu
