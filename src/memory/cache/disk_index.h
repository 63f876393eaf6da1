// The table of what the disk cache holds: a tree of entries in SQLite, which several processes may share.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/token.h"

struct sqlite3;
struct sqlite3_stmt;

namespace khipu {

// The file is no index that this build can use.
class DamagedIndex : public Error {
 public:
  using Error::Error;
};

// An entry is named by its parent, its kind and its tokens.
struct EntryKey {
  int64_t parent = 0;
  int kind = 0;
  std::span<const Token> tokens;
};

struct DiskEntry {
  int64_t id = 0;
  std::vector<Token> tokens;
  int64_t bytes = 0;
  uint64_t checksum = 0;
  int64_t used = 0;  // microseconds since 1970
};

// For one thread. Every call may throw an Error.
class DiskIndex {
 public:
  struct Totals {
    int64_t entries = 0;
    int64_t bytes = 0;
    int64_t written_today = 0;
  };

  // `on_new` is called if the index has to be made, while no other process can use it.
  DiskIndex(const std::filesystem::path& file, const std::function<void()>& on_new);
  DiskIndex(const DiskIndex&) = delete;
  DiskIndex& operator=(const DiskIndex&) = delete;

  // Whether its file has been deleted or replaced.
  bool moved() const;

  void read(const std::function<void()>& body) { transact("BEGIN", body); }
  // All of the body's changes are kept, or none if it throws.
  void write(const std::function<void()>& body) { transact("BEGIN IMMEDIATE", body); }

  // Among the key's siblings of its kind, in an order in which a prefix comes just before the keys that extend it.
  std::optional<DiskEntry> at_or_after(const EntryKey& key);
  std::optional<DiskEntry> at_or_before(const EntryKey& key);
  // Those of one kind, the last used first.
  std::vector<DiskEntry> children(int64_t parent, int kind, int most);
  // The least recently used entry that has no children.
  std::optional<DiskEntry> oldest_leaf();

  int64_t add(const EntryKey& key, int64_t bytes, int64_t now);
  void set_checksum(int64_t id, uint64_t checksum);
  // False if there is no such entry.
  bool touch(int64_t id, int64_t now);
  // With all below it. Gives the ids that are gone.
  std::vector<int64_t> remove(int64_t id);
  Totals totals(int64_t now);

 private:
  using Value = std::variant<int64_t, std::span<const Token>>;
  using OnRow = std::function<void(sqlite3_stmt*)>;

  void transact(const char* begin, const std::function<void()>& body);
  // `sql` is a literal: its address names its prepared statement.
  void run(const char* sql, std::initializer_list<Value> values = {}, const OnRow& on_row = {});
  std::optional<DiskEntry> entry(const char* sql, std::initializer_list<Value> values);
  std::vector<int64_t> numbers(const char* sql, std::initializer_list<Value> values = {});
  void check(int status) const;

  std::string name_;
  std::shared_ptr<sqlite3> database_;
  std::map<const char*, std::shared_ptr<sqlite3_stmt>> statements_;
};

}  // namespace khipu
