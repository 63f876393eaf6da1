#include "memory/cache/disk_index.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include <algorithm>

namespace khipu {
namespace {

// An index of another version is thrown away with its entries. kSchema sets it.
constexpr int64_t kVersion = 1;
constexpr int kBusyMilliseconds = 5000;
constexpr int64_t kMicrosecondsInDay = int64_t{86'400} * 1'000'000;

// Ids name files, so AUTOINCREMENT keeps them from coming back. A parent counts as used when its children were.
constexpr const char* kSchema = R"(
  CREATE TABLE entries(
    id INTEGER PRIMARY KEY AUTOINCREMENT, tokens BLOB NOT NULL, bytes INTEGER, checksum INTEGER DEFAULT 0,
    children INTEGER DEFAULT 0, used INTEGER, parent INTEGER, kind INTEGER, UNIQUE(parent, kind, tokens));
  CREATE INDEX leaves ON entries(used) WHERE children = 0;
  CREATE TABLE totals(entries INTEGER, bytes INTEGER, day INTEGER, written INTEGER);
  INSERT INTO totals VALUES(0, 0, 0, 0);
  CREATE TRIGGER added AFTER INSERT ON entries BEGIN
    UPDATE entries SET children = children + 1 WHERE id = new.parent;
    UPDATE totals SET entries = entries + 1, bytes = bytes + new.bytes;
  END;
  CREATE TRIGGER removed AFTER DELETE ON entries BEGIN
    UPDATE entries SET children = children - 1, used = max(used, old.used) WHERE id = old.parent;
    UPDATE totals SET entries = entries - 1, bytes = bytes - old.bytes;
  END;
  PRAGMA user_version = 1;
)";

DiskEntry entry_in(sqlite3_stmt* row) {
  const auto* bytes = static_cast<const std::byte*>(sqlite3_column_blob(row, 1));
  std::vector<Token> tokens(sqlite3_column_bytes(row, 1) / sizeof(Token));
  std::copy_n(bytes, tokens.size() * sizeof(Token), reinterpret_cast<std::byte*>(tokens.data()));
  const auto number = [row](int column) -> int64_t { return sqlite3_column_int64(row, column); };
  return {number(0), std::move(tokens), number(2), static_cast<uint64_t>(number(3)), number(5)};
}

}  // namespace

DiskIndex::DiskIndex(const std::filesystem::path& file, const std::function<void()>& on_new) : name_(file.string()) {
  // SQLite would make it readable by all. Closing a file that exists would drop this process's locks on it.
  if (const int made = open(file.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600); made >= 0) close(made);
  sqlite3* opened = nullptr;
  const int status = sqlite3_open_v2(file.c_str(), &opened, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  database_.reset(opened, sqlite3_close_v2);
  check(status);
  sqlite3_busy_timeout(opened, kBusyMilliseconds);
  // A power cut may then damage the index, which costs the cache and no more: every entry has a checksum.
  run("PRAGMA synchronous = OFF");
  run("PRAGMA cache_size = -512");
  if (numbers("PRAGMA user_version")[0] == 0) {
    write([&] {
      if (numbers("PRAGMA user_version")[0] != 0) return;
      check(sqlite3_exec(opened, kSchema, nullptr, nullptr, nullptr));
      on_new();
    });
  }
  if (numbers("PRAGMA user_version")[0] != kVersion) throw DamagedIndex(name_ + " is of another version");
  if (numbers("SELECT count(*) FROM pragma_integrity_check(1) WHERE integrity_check = 'ok'")[0] != 1) {
    throw DamagedIndex(name_ + " is damaged");
  }
}

void DiskIndex::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_DONE) return;
  const std::string message = fmt::format("{}: {}", name_, sqlite3_errmsg(database_.get()));
  constexpr int kDamage[] = {SQLITE_CORRUPT, SQLITE_NOTADB, SQLITE_ERROR, SQLITE_CONSTRAINT};
  if (std::ranges::count(kDamage, status) > 0) throw DamagedIndex(message);
  throw Error(message);
}

bool DiskIndex::moved() const {
  int moved = 0;
  sqlite3_file_control(database_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

void DiskIndex::run(const char* sql, std::initializer_list<Value> values, const OnRow& on_row) {
  std::shared_ptr<sqlite3_stmt>& kept = statements_[sql];
  if (!kept) {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v2(database_.get(), sql, -1, &prepared, nullptr));
    kept.reset(prepared, sqlite3_finalize);
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement(kept.get(), sqlite3_reset);
  for (int place = 1; const Value& value : values) {
    if (const auto* tokens = std::get_if<std::span<const Token>>(&value)) {
      check(sqlite3_bind_blob64(kept.get(), place++, tokens->data(), tokens->size_bytes(), SQLITE_STATIC));
    } else {
      check(sqlite3_bind_int64(kept.get(), place++, std::get<int64_t>(value)));
    }
  }
  int status = SQLITE_OK;
  while ((status = sqlite3_step(kept.get())) == SQLITE_ROW) {
    if (on_row) on_row(kept.get());
  }
  check(status);
}

void DiskIndex::transact(const char* begin, const std::function<void()>& body) {
  run(begin);
  try {
    body();
    run("COMMIT");
  } catch (...) {
    sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

std::vector<int64_t> DiskIndex::numbers(const char* sql, std::initializer_list<Value> values) {
  std::vector<int64_t> found;
  run(sql, values, [&](sqlite3_stmt* row) {
    for (int column = 0; column < sqlite3_column_count(row); ++column) {
      found.push_back(sqlite3_column_int64(row, column));
    }
  });
  return found;
}

std::optional<DiskEntry> DiskIndex::entry(const char* sql, std::initializer_list<Value> values) {
  std::optional<DiskEntry> found;
  run(sql, values, [&](sqlite3_stmt* row) { found = entry_in(row); });
  return found;
}

std::vector<DiskEntry> DiskIndex::children(int64_t parent, int kind, int most) {
  std::vector<DiskEntry> found;
  run("SELECT * FROM entries WHERE parent = ? AND kind = ? ORDER BY used DESC LIMIT ?", {parent, kind, most},
      [&](sqlite3_stmt* row) { found.push_back(entry_in(row)); });
  return found;
}

std::optional<DiskEntry> DiskIndex::at_or_after(const EntryKey& key) {
  return entry("SELECT * FROM entries WHERE parent = ? AND kind = ? AND tokens >= ? ORDER BY tokens LIMIT 1",
               {key.parent, key.kind, key.tokens});
}

std::optional<DiskEntry> DiskIndex::at_or_before(const EntryKey& key) {
  return entry("SELECT * FROM entries WHERE parent = ? AND kind = ? AND tokens <= ? ORDER BY tokens DESC LIMIT 1",
               {key.parent, key.kind, key.tokens});
}

std::optional<DiskEntry> DiskIndex::oldest_leaf() {
  return entry("SELECT * FROM entries WHERE children = 0 ORDER BY used LIMIT 1", {});
}

int64_t DiskIndex::add(const EntryKey& key, int64_t bytes, int64_t now) {
  run("UPDATE totals SET written = iif(day = ?1, written, 0) + ?2, day = ?1", {now / kMicrosecondsInDay, bytes});
  run("INSERT INTO entries(parent, kind, tokens, bytes, used) VALUES(?, ?, ?, ?, ?)",
      {key.parent, key.kind, key.tokens, bytes, now});
  return sqlite3_last_insert_rowid(database_.get());
}

void DiskIndex::set_checksum(int64_t id, uint64_t checksum) {
  run("UPDATE entries SET checksum = ? WHERE id = ?", {static_cast<int64_t>(checksum), id});
}

bool DiskIndex::touch(int64_t id, int64_t now) {
  return !numbers("UPDATE entries SET used = ? WHERE id = ? RETURNING id", {now, id}).empty();
}

std::vector<int64_t> DiskIndex::remove(int64_t id) {
  return numbers(
      "WITH RECURSIVE below(id) AS (VALUES(?) UNION SELECT entries.id FROM entries JOIN below ON parent = below.id) "
      "DELETE FROM entries WHERE id IN below RETURNING id",
      {id});
}

DiskIndex::Totals DiskIndex::totals(int64_t now) {
  const auto row = numbers("SELECT entries, bytes, iif(day = ?, written, 0) FROM totals", {now / kMicrosecondsInDay});
  if (row.size() != 3) throw DamagedIndex(name_ + " has no totals");
  return {row[0], row[1], row[2]};
}

}  // namespace khipu
