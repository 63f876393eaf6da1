#include "memory/cache/disk_store.h"

#include <algorithm>

#include "base/log.h"
#include "memory/digest.h"

namespace khipu {
namespace {

// Any other kind is the number of a window's table.
constexpr int kRows = 0;   // of the tables that keep every row. These entries form the tree
constexpr int kPoint = 1;  // the state, if the model has one
static_assert(kPoint < kFirstSequenceTable);
constexpr Token kFirstKey[] = {0};

uint64_t chained(uint64_t earlier, std::span<const Token> tokens) {
  return digest_bytes(std::as_bytes(tokens), earlier);
}

// The entry that has the key's rows, and perhaps later ones.
std::optional<DiskEntry> covering(DiskIndex& index, const EntryKey& key) {
  std::optional<DiskEntry> entry = index.at_or_after(key);
  const size_t most = key.kind == kPoint ? key.tokens.size() : std::max<size_t>(key.tokens.size(), kPageRows);
  const bool fits = entry && entry->tokens.size() <= most;
  return fits && common_prefix(entry->tokens, key.tokens) == std::ssize(key.tokens) ? entry : std::nullopt;
}

// The entry with the most tokens with which the key starts.
std::optional<DiskEntry> longest_start(DiskIndex& index, EntryKey key) {
  while (!key.tokens.empty()) {
    std::optional<DiskEntry> entry = index.at_or_before(key);
    if (!entry) break;
    const size_t same = common_prefix(entry->tokens, key.tokens);
    if (same > 0 && same == entry->tokens.size()) return entry;
    key.tokens = key.tokens.first(std::min(same, key.tokens.size() - 1));
  }
  return std::nullopt;
}

}  // namespace

// A text's way through the index. Whatever belongs to a page hangs from the entry of the page before it.
struct DiskStore::Text {
  struct Link {
    int64_t id;
    uint64_t digest;  // of the root and all tokens so far: checksums start from it, so no entry can pass for another
  };

  Text(DiskIndex& index, std::vector<uint64_t> identity, Owner owner, std::span<const Token> all) : tokens(all) {
    identity.push_back(owner);
    for (const uint64_t word : identity)
      root.insert(root.end(), {static_cast<Token>(word), static_cast<Token>(word >> 32)});
    if (const auto entry = covering(index, {0, kRows, root})) links.push_back({entry->id, chained(0, root)});
    while (!links.empty() && static_cast<size_t>(next_page() + 1) * kPageRows <= tokens.size()) {
      const auto entry = covering(index, key({kRows, next_page()}));
      if (!entry) break;
      add_link(entry->id);
    }
  }

  int next_page() const { return static_cast<int>(links.size()) - 1; }
  void add_link(int64_t id) { links.push_back({id, chained(links.back().digest, key({kRows, next_page()}).tokens)}); }

  EntryKey key(Part part, size_t length = SIZE_MAX) const {
    const std::span<const Token> rest = tokens.first(std::min(length, tokens.size())).subspan(part.page * kPageRows);
    return {links[part.page].id, part.kind, rest.first(std::min<size_t>(rest.size(), kPageRows))};
  }
  uint64_t seed(Part part, std::span<const Token> own) const {
    return chained(links[part.page].digest + part.kind, own);
  }

  std::span<const Token> tokens;
  std::vector<Token> root;
  std::vector<Link> links;  // the root, then each full page that is there
};

bool DiskStore::attempt(const std::function<void(DiskFolder&)>& work) try {
  if (!folder_ || folder_->index().moved()) {
    folder_.reset();
    folder_ = std::make_shared<DiskFolder>(options_.folder, options_.limits);
    folder_->index().write([&] { folder_->expire(); });
  }
  const std::shared_ptr<DiskFolder> folder = folder_;  // work that runs between entries may drop it
  try {
    work(*folder);
    stored_bytes_ = folder->index().totals(DiskFolder::now()).bytes;
  } catch (const DamagedIndex&) {
    if (!folder->index().moved()) DiskFolder::discard(options_.folder);
    throw;
  }
  return true;
} catch (const std::runtime_error& failure) {
  if (std::exchange(last_failure_, failure.what()) != failure.what()) log_warning("disk cache: {}", failure.what());
  return false;
}

// The point itself comes last, so that it is there only if the rest is.
std::vector<DiskStore::Part> DiskStore::point_parts(int length) const {
  std::vector<Part> parts;
  if (!memory_.layout().forgets()) return parts;
  for (int table = kFirstSequenceTable; table < memory_.tables(); ++table) {
    const Table& declared = memory_.layout().tables[table];
    if (declared.keeps_all()) continue;
    for (int page = declared.first_page(length); page * kPageRows < length; ++page) parts.push_back({table, page});
  }
  parts.push_back({kPoint, (length - 1) / kPageRows});
  return parts;
}

// A full page goes as it lies. Of any other, each row passes through a buffer on its way out and on its way in.
Contents DiskStore::contents(Part part, int rows, const Snapshot& snapshot, Way way) const {
  return [this, part, rows, &snapshot, way](const Transfer& transfer) {
    const MemoryLayout& layout = memory_.layout();
    std::vector<std::byte> copy;
    const auto bytes_of = [&](int table, const Page& page) {
      return way == Way::kIn ? page.get() : memory_.contents(table, page, copy).data();
    };
    if (part.kind == kPoint && layout.state_bytes > 0)
      transfer({bytes_of(Memory::kState, snapshot.state), layout.state_bytes});
    for (int table = kFirstSequenceTable; table < memory_.tables(); ++table) {
      const Table& declared = layout.tables[table];
      if (part.kind != (declared.keeps_all() ? kRows : table) || declared.page_bytes == 0) continue;
      std::byte* page = bytes_of(table, snapshot.pages[table][part.page]);
      if (rows == kPageRows) {
        transfer({page, declared.page_bytes});
        continue;
      }
      std::vector<std::byte> buffer;
      for (int row = part.page * kPageRows; row < part.page * kPageRows + rows; ++row) {
        buffer.resize(declared.row_bytes(row));
        if (buffer.empty()) continue;
        if (way == Way::kOut) memory_.codec().read(table, page, row, buffer.data());
        transfer(buffer);
        if (way == Way::kIn) memory_.codec().write(table, buffer.data(), page, row);
      }
    }
  };
}

int DiskStore::last_point(DiskIndex& index, const Text& text, int limit) const {
  while (limit > 0) {
    const int page = (limit - 1) / kPageRows;
    const std::optional<DiskEntry> point = longest_start(index, text.key({kPoint, page}, limit));
    limit = page * kPageRows + (point ? static_cast<int>(point->tokens.size()) : 0);
    if (!point) continue;
    const auto is_there = [&](Part part) { return covering(index, text.key(part, limit)).has_value(); };
    if (std::ranges::all_of(point_parts(limit), is_there)) break;
    --limit;
  }
  return limit;
}

Match DiskStore::find(Owner owner, std::span<const Token> tokens, int limit) {
  Match match;
  const auto search = [&](DiskIndex& index) {
    const Text text(index, options_.identity, owner, tokens);
    if (text.links.empty()) return;
    const EntryKey rest = text.key({kRows, text.next_page()});
    int same = 0;
    match.ends_text = text.next_page() > 0;
    for (const auto& entry : {index.at_or_before(rest), index.at_or_after(rest)}) {
      const int common = entry ? common_prefix(entry->tokens, rest.tokens) : -1;
      if (common < same) continue;
      same = common;
      match.ends_text = entry && common == std::ssize(entry->tokens);
    }
    match.known = match.held = text.next_page() * kPageRows + same;
    limit = std::min(limit, match.known);
    match.resumable = memory_.layout().forgets() ? last_point(index, text, limit) : limit;
  };
  return attempt([&](DiskFolder& folder) { folder.index().read([&] { search(folder.index()); }); }) ? match : Match{};
}

bool DiskStore::load(Owner owner, std::span<const Token> tokens, int pages_there, const Snapshot& into) {
  const int length = static_cast<int>(tokens.size());
  const int last_page = (length - 1) / kPageRows;
  std::vector<Part> parts;
  for (int page = pages_there; page <= last_page; ++page) parts.push_back({kRows, page});
  std::ranges::copy(point_parts(length), std::back_inserter(parts));

  bool loaded = false;
  attempt([&](DiskFolder& folder) {
    DiskIndex& index = folder.index();
    std::vector<std::pair<DiskEntry, uint64_t>> entries;
    index.read([&] {
      const Text text(index, options_.identity, owner, tokens);
      for (const Part part : parts) {
        const auto entry = part.page <= text.next_page() ? covering(index, text.key(part)) : std::nullopt;
        if (!entry) fail("an entry was evicted while it was being read");
        entries.emplace_back(*entry, text.seed(part, entry->tokens));
      }
    });
    for (size_t place = 0; const auto& [entry, seed] : entries) {
      try {
        folder.read(entry, seed, contents(parts[place++], static_cast<int>(entry.tokens.size()), into, Way::kIn));
      } catch (const Error&) {
        index.write([&, id = entry.id] { folder.remove(id); });
        throw;
      }
    }
    loaded = true;
    index.write([&] {
      for (const auto& entry : entries) index.touch(entry.first.id, DiskFolder::now());
    });
  });
  return loaded;
}

void DiskStore::ensure(DiskFolder& folder, Text& text, Part part, const Snapshot& from, int64_t since) {
  DiskIndex& index = folder.index();
  const EntryKey key = text.key(part);
  if (!index.touch(key.parent, DiskFolder::now())) fail("an entry was evicted while its text was being written");
  int64_t id = 0;
  if (const auto there = covering(index, key)) {
    index.touch(id = there->id, DiskFolder::now());
  } else {
    const auto shorter = part.kind == kPoint ? std::nullopt : longest_start(index, key);
    const Contents rows = contents(part, static_cast<int>(key.tokens.size()), from, Way::kOut);
    const size_t bytes = entry_bytes(part, static_cast<int>(key.tokens.size()));
    id = folder.add(key, bytes, text.seed(part, key.tokens), rows, since);
    written_bytes_ += bytes;
    if (shorter) folder.remove(shorter->id);
  }
  if (part.kind == kRows && key.tokens.size() == kPageRows && part.page == text.next_page()) text.add_link(id);
}

size_t DiskStore::entry_bytes(Part part, int rows) const {
  size_t bytes = part.kind == kPoint ? memory_.layout().state_bytes : 0;
  for (int table = kFirstSequenceTable; table < memory_.tables(); ++table) {
    const Table& declared = memory_.layout().tables[table];
    if (part.kind != (declared.keeps_all() ? kRows : table)) continue;
    const int first = part.page * kPageRows;
    bytes += rows == kPageRows ? declared.page_bytes : declared.bytes_of_rows(first, first + rows);
  }
  return bytes;
}

void DiskStore::save(Owner owner, std::span<const Token> tokens, const Snapshot& from, bool with_point,
                     const std::function<void()>& between) {
  const int length = static_cast<int>(tokens.size());
  attempt([&](DiskFolder& folder) {
    DiskIndex& index = folder.index();
    const int64_t since = DiskFolder::now();
    std::unique_ptr<Text> text;
    index.write([&] {
      folder.expire();
      text = std::make_unique<Text>(index, options_.identity, owner, tokens);
      if (!text->links.empty()) return;
      text->links.push_back({folder.add({0, kRows, text->root}, 0, 0, {}, since), chained(0, text->root)});
    });
    std::vector<Part> parts;
    for (int page = std::min(text->next_page(), (length - 1) / kPageRows); page * kPageRows < length; ++page) {
      parts.push_back({kRows, page});
    }
    if (with_point) std::ranges::copy(point_parts(length), std::back_inserter(parts));
    for (const Part part : parts) {
      index.write([&] { ensure(folder, *text, part, from, since); });
      between();
    }
  });
}

void DiskStore::forget(Owner owner, std::span<const Token> tokens) {
  const auto remove_end = [&](DiskFolder& folder) {
    DiskIndex& index = folder.index();
    const Text text(index, options_.identity, owner, tokens);
    for (int page = std::min(text.next_page(), (static_cast<int>(tokens.size()) - 1) / kPageRows); page >= 0; --page) {
      const bool has_rows = page < text.next_page();
      if (has_rows && index.at_or_after({text.links[page + 1].id, kRows, kFirstKey})) return;
      for (int kind = 0; kind < memory_.tables(); ++kind) {
        while (const auto entry = longest_start(index, text.key({kind, page}))) folder.remove(entry->id);
      }
    }
  };
  attempt([&](DiskFolder& folder) { folder.index().write([&] { remove_end(folder); }); });
}

void DiskStore::sketch(Owner owner, CacheSketch& sketch) {
  const auto add_all = [&](DiskIndex& index) {
    const Text text(index, options_.identity, owner, {});
    std::vector<std::pair<DiskEntry, int>> due;  // with the place before them
    if (!text.links.empty()) due.emplace_back(DiskEntry{text.links[0].id}, CacheSketch::kRoot);
    for (int left = CacheSketch::kMaxRuns; !due.empty(); --left) {
      if (left <= 0) return sketch.leave_out_rest();
      const auto [entry, before] = std::move(due.back());
      due.pop_back();
      const int place = sketch.add_run(before, entry.tokens, CacheSketch::kOnDisk);
      for (const DiskEntry& point : index.children(entry.id, kPoint, left)) {
        sketch.add_knot(sketch.add_run(place, point.tokens, CacheSketch::kOnDisk), CacheSketch::kOnDisk);
        --left;
      }
      std::vector<DiskEntry> pages = index.children(entry.id, kRows, std::max(left, 1));
      for (; !pages.empty(); pages.pop_back()) due.emplace_back(std::move(pages.back()), place);
    }
  };
  attempt([&](DiskFolder& folder) { folder.index().read([&] { add_all(folder.index()); }); });
}

}  // namespace khipu
