// One model's texts in the disk cache. docs/cache.md describes the entries.
#pragma once

#include "memory/cache/disk_folder.h"
#include "memory/cache/prefix_tree.h"

namespace khipu {

struct DiskOptions {
  std::filesystem::path folder;
  DiskLimits limits;
  std::vector<uint64_t> identity;  // of all that rows depend on beside their tokens
};

// For one thread, which need not be the memory's: it takes no pages. A failure is logged, and costs a miss.
class DiskStore {
 public:
  DiskStore(const Memory& memory, DiskOptions options) : memory_(memory), options_(std::move(options)) {}

  // Sets `known`, `held`, `resumable` and `ends_text`.
  Match find(Owner owner, std::span<const Token> tokens, int limit);
  // Fills the pages of `into` that going on from these tokens needs, but for the first `pages_there` of the rows that
  // are kept for good. A damaged entry is removed.
  bool load(Owner owner, std::span<const Token> tokens, int pages_there, const Snapshot& into);
  // Writes what the disk lacks. `between` is called between entries, and may use the store.
  void save(Owner owner, std::span<const Token> tokens, const Snapshot& from, bool with_point,
            const std::function<void()>& between);
  // Removes as much of this text's end as no other text shares.
  void forget(Owner owner, std::span<const Token> tokens);
  // Adds the owner's texts, the latest first.
  void sketch(Owner owner, CacheSketch& sketch);

  uint64_t stored_bytes() const { return stored_bytes_; }  // of all models, as last seen
  uint64_t written_bytes() const { return written_bytes_; }

 private:
  // An entry's place in a text.
  struct Part {
    int kind;
    int page;
  };
  struct Text;
  enum class Way { kOut, kIn };

  bool attempt(const std::function<void(DiskFolder&)>& work);
  std::vector<Part> point_parts(int length) const;
  size_t entry_bytes(Part part, int rows) const;
  Contents contents(Part part, int rows, const Snapshot& snapshot, Way way) const;
  int last_point(DiskIndex& index, const Text& text, int limit) const;
  void ensure(DiskFolder& folder, Text& text, Part part, const Snapshot& from, int64_t since);

  const Memory& memory_;
  DiskOptions options_;
  std::shared_ptr<DiskFolder> folder_;  // null until it is needed, and after a failure
  std::string last_failure_;
  uint64_t stored_bytes_ = 0, written_bytes_ = 0;
};

}  // namespace khipu
