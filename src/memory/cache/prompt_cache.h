// All that has been read, in memory and on disk, under one limit that running requests share with it.
#pragma once

#include "memory/cache/background.h"
#include "memory/cache/disk_store.h"

namespace khipu {

struct CacheOptions {
  size_t bytes = 0;  // for pages, states and the tree
  std::optional<DiskOptions> disk;
  std::function<void()> wake;  // called on another thread when tend() has something to do
};

enum class Room {
  kMade,
  kSoon,  // ask again after tend()
  kNone   // running requests hold it all
};

// A running request's place in the cache.
class Tenant {
 public:
  Sequence sequence;
  Match match;  // final once it is settled

  bool settled() const { return !fetch_; }
  int published() const { return held_->end; }

 private:
  friend class PromptCache;
  struct Fetch;

  explicit Tenant(Memory& memory) : sequence(memory) {}

  PrefixTree::Node* held_ = nullptr;
  std::shared_ptr<Fetch> fetch_;   // while the disk is being asked
  std::shared_ptr<bool> is_near_;  // once it is settled: whether its pages are where a step reads them
};

// For one thread. It must not outlive its memory.
class PromptCache {
 public:
  struct Usage {
    size_t bytes = 0;
    uint64_t disk_bytes = 0, disk_written_bytes = 0, disk_read_tokens = 0;
  };

  PromptCache(Memory& memory, CacheOptions options);

  // The most that a sequence of this length needs, with a step's worth of slack.
  size_t footprint(int length) const;
  size_t limit() const { return limit_; }
  const PrefixTree& tree() const { return tree_; }
  Memory& memory() const { return memory_; }
  Usage usage() const;

  // Starts a sequence with as many of the tokens, up to `limit`, as need not be read again.
  std::unique_ptr<Tenant> enter(Owner owner, std::span<const Token> tokens, int limit);
  // Goes on with what the disk has for the tenant, and then with its way to a GPU. kMade when a step need not wait.
  Room settle(Tenant& tenant);
  // Makes the next `count` rows writable.
  Room reserve(Tenant& tenant, int count);
  // Lets others use the sequence so far. With `point` they can resume at its present end, whatever the model.
  void publish(Tenant& tenant, bool point, bool ends_prompt = false);
  void leave(std::unique_ptr<Tenant> tenant);
  // Keeps only what has been published: a step that failed may have advanced the state past the sequence's end.
  void abandon(std::unique_ptr<Tenant> tenant);
  // Takes in a plain sequence that was made elsewhere.
  void adopt(Owner owner, Sequence sequence);

  // Evicts until `bytes()` more can be taken. Evictions may lower that number.
  Room make_room(const std::function<size_t()>& bytes);
  // Runs `work` on another thread, where it may take `bytes` of pages, and later `then` on this one.
  void in_background(size_t bytes, std::function<void()> work, std::function<void()> then);
  // Drops as much of this text's end as no other text shares.
  void forget(Owner owner, std::span<const Token> tokens, std::function<void()> then);
  void picture(Owner owner, std::function<void(CachePicture)> then);

  // Takes in what the disk has done, waiting up to `patience` for it, and starts the next write.
  bool tend(std::chrono::milliseconds patience = {});
  bool busy() const { return background_.busy(); }
  // Marks all that is not on disk for writing, the ends of recent texts first.
  void flush();

 private:
  using Node = PrefixTree::Node;

  void resume_from_tree(Tenant& tenant, Owner owner, std::span<const Token> tokens, int limit);
  void start_search(Tenant& tenant, std::span<const Token> tokens, int limit, int attempt);
  Room start_load(Tenant& tenant);
  Room settle_with_disk(Tenant& tenant);
  void start_fetching_pages(Tenant& tenant);

  size_t point_bytes(size_t new_tokens) const;
  bool deserves_writing(const Node* node) const;
  void queue_writes(Node* node, int from);
  void start_next_write();
  static void mark_saved(Node* node, bool with_point);

  struct Write {
    std::weak_ptr<Node> node;
    bool with_point;
  };

  Memory& memory_;
  size_t limit_;
  size_t promised_ = 0;  // to work in the background
  PrefixTree tree_;
  std::unique_ptr<DiskStore> disk_;  // only the background thread calls it
  std::deque<Write> due_;
  std::shared_ptr<Node> being_written_;
  Usage usage_;
  Background background_;
};

}  // namespace khipu
