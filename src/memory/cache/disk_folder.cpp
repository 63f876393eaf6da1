#include "memory/cache/disk_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "base/files.h"
#include "base/log.h"
#include "memory/digest.h"

namespace khipu {
namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

constexpr const char* kIndexName = "index.sqlite";
constexpr const char* kEntrySuffix = ".entry";
// What an entry costs beside its contents: whole blocks, and its rows in the index.
constexpr size_t kBlockBytes = 4 * kKiB;
constexpr size_t kIndexBytes = kKiB;
// The lesser of these is left free on the disk.
constexpr uint64_t kSpareBytes = 2 * kGiB;
constexpr uint64_t kSpareShare = 20;

Digester seeded(uint64_t seed) {
  Digester digester;
  digester.add(std::as_bytes(std::span(&seed, 1)));
  return digester;
}

void delete_entries(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, ignored)) {
    if (file.path().extension() == kEntrySuffix) fs::remove(file.path(), ignored);
  }
}

}  // namespace

fs::path DiskFolder::default_path() { return cache_folder() / "prompts"; }

DiskFolder::DiskFolder(const fs::path& path, const DiskLimits& limits) : path_(path), limits_(limits) {
  std::error_code ignored;
  fs::create_directories(path.parent_path().parent_path(), ignored);
  mkdir(path.parent_path().c_str(), 0700);
  if ((mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) || chmod(path.c_str(), 0700) != 0) {
    fail("cannot make {} a private folder: {}", path.string(), errno_text());
  }
  const auto open_index = [&] { return std::make_unique<DiskIndex>(path / kIndexName, [&] { delete_entries(path); }); };
  try {
    index_ = open_index();
  } catch (const DamagedIndex& damage) {
    log_warning("the disk cache starts empty: {}", damage.what());
    discard(path);
    index_ = open_index();
  }
}

void DiskFolder::discard(const fs::path& path) {
  std::error_code failure;
  fs::remove(path / fmt::format("{}-journal", kIndexName), failure);
  fs::remove(path / kIndexName, failure);
  if (failure) fail("cannot remove {}: {}", (path / kIndexName).string(), failure.message());
  delete_entries(path);
}

int64_t DiskFolder::now() {
  using namespace std::chrono;
  return duration_cast<microseconds>(system_clock::now().time_since_epoch()).count();
}

fs::path DiskFolder::file_of(int64_t id) const { return path_ / fmt::format("{}{}", id, kEntrySuffix); }

void DiskFolder::delete_files(std::span<const int64_t> ids) const {
  for (const int64_t id : ids) unlink(file_of(id).c_str());
}

void DiskFolder::remove(int64_t id) { delete_files(index_->remove(id)); }

void DiskFolder::expire() {
  const int64_t oldest = now() - std::chrono::microseconds(std::chrono::days(limits_.days)).count();
  for (auto leaf = index_->oldest_leaf(); leaf && leaf->used < oldest; leaf = index_->oldest_leaf()) remove(leaf->id);
}

void DiskFolder::make_room(int64_t bytes, int64_t since) {
  const DiskIndex::Totals totals = index_->totals(now());
  if (static_cast<uint64_t>(totals.written_today) + bytes > limits_.bytes_per_day) {
    fail("today's limit of {} has been written", format_bytes(limits_.bytes_per_day));
  }
  const fs::space_info space = fs::space(path_);
  const auto spare = static_cast<int64_t>(std::min(kSpareBytes, space.capacity / kSpareShare));
  const int64_t over_cap = totals.bytes + bytes - static_cast<int64_t>(limits_.bytes);
  const int64_t over_disk = bytes + spare - static_cast<int64_t>(space.available);
  // Files go only when it is certain that this makes enough room.
  std::vector<int64_t> evicted;
  for (int64_t excess = std::max(over_cap, over_disk); excess > 0;) {
    const std::optional<DiskEntry> leaf = index_->oldest_leaf();
    if (!leaf || leaf->used >= since) {
      if (over_disk > over_cap) fail("the disk has less than {} free", format_bytes(spare));
      fail("one text needs more than its limit of {}", format_bytes(limits_.bytes));
    }
    std::ranges::copy(index_->remove(leaf->id), std::back_inserter(evicted));
    excess -= leaf->bytes;
  }
  delete_files(evicted);
}

int64_t DiskFolder::add(const EntryKey& key, size_t bytes, uint64_t seed, const Contents& contents, int64_t since) {
  const auto cost = static_cast<int64_t>(round_up(bytes, kBlockBytes) + kIndexBytes);
  make_room(cost, since);
  const int64_t id = index_->add(key, cost, now());
  Digester digester = seeded(seed);
  if (bytes > 0) {
    // After a kill the id is given out again, and this file is overwritten.
    const fs::path path = file_of(id);
    const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    const File file(descriptor < 0 ? nullptr : fdopen(descriptor, "wb"), std::fclose);
    const auto require = [&](bool written) {
      if (written) return;
      const std::string cause = errno_text();
      unlink(path.c_str());
      fail("cannot write in {}: {}", path_.string(), cause);
    };
    require(file != nullptr);
    contents([&](std::span<std::byte> piece) {
      digester.add(piece);
      require(std::fwrite(piece.data(), 1, piece.size(), file.get()) == piece.size());
    });
    require(std::fflush(file.get()) == 0);
  }
  index_->set_checksum(id, digester.digest());
  return id;
}

void DiskFolder::read(const DiskEntry& entry, uint64_t seed, const Contents& contents) const {
  const fs::path path = file_of(entry.id);
  File file(nullptr, std::fclose);
  Digester digester = seeded(seed);
  contents([&](std::span<std::byte> piece) {
    if (!file) file.reset(std::fopen(path.c_str(), "rbe"));
    if (!file) fail("cannot open {}: {}", path.string(), errno_text());
    if (std::fread(piece.data(), 1, piece.size(), file.get()) != piece.size()) fail("{} is cut short", path.string());
    digester.add(piece);
  });
  if (digester.digest() != entry.checksum) fail("{} is damaged", path.string());
}

}  // namespace khipu
