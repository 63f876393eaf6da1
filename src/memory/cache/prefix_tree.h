// Texts that have been read, as a tree of tokens that holds their rows and their resume points.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>

#include "memory/cache/cache_picture.h"
#include "memory/sequence.h"

namespace khipu {

// Stands for an API key. One owner's texts are never matched with another's.
using Owner = uint64_t;

// What a cache has of a text. All are counts of its first tokens.
struct Match {
  int known = 0;               // have been read before
  int held = 0;                // still have their rows
  int resumable = 0;           // need not be read again
  int in_use = 0;              // are held for a running request anyway
  int prompt_end = 0;          // the longest earlier prompt among the known tokens
  bool ends_text = false;      // an earlier text ends with the known tokens, and none goes on from there
  bool point_evicted = false;  // there was a later point to resume from
};

// Rows that are kept for good live in the nodes. Windows and states live in points, at the ends of some nodes.
// It must not outlive its memory. For one thread.
class PrefixTree {
 public:
  struct Node;
  // Worth, last use, serial number. The least goes first.
  using Rank = std::tuple<double, uint64_t, uint64_t>;

  // A run of tokens within one page. A split leaves the later half in the same object, so a node's end never moves.
  struct Node : std::enable_shared_from_this<Node> {
    Node* parent = nullptr;
    std::map<Token, std::shared_ptr<Node>> children;
    int end = 0;
    std::vector<Token> tokens;
    std::vector<Page> rows;           // its page in each table that keeps every row
    std::unique_ptr<Snapshot> point;  // of window tables, only the pages that are needed
    Owner owner = 0;

    bool live = false;  // otherwise its rows are gone, and its tokens remain to explain a miss
    int live_children = 0;
    int pins = 0;  // holds at or below it
    bool ends_prompt = false, ends_text = false, point_evicted = false;
    bool rows_saved = false, point_saved = false;  // the disk has been offered them

    uint64_t serial = 0, last_use = 0;
    double base_worth = 0;
    std::optional<Rank> rank;
    std::optional<std::list<Node*>::iterator> among_dead;

    int start() const { return end - static_cast<int>(tokens.size()); }
  };

  // What a node costs the heap, with its place in the maps.
  static constexpr size_t kNodeBytes = 768;

  // `dead_bytes` is what may be spent on nodes without rows.
  PrefixTree(Memory& memory, size_t dead_bytes);
  PrefixTree(const PrefixTree&) = delete;
  PrefixTree& operator=(const PrefixTree&) = delete;
  ~PrefixTree();

  // `resumable` is at most `limit`.
  Match match(Owner owner, std::span<const Token> tokens, int limit) const;

  // Keeps the rows of these tokens, which must be held, from eviction. Gives their last node.
  Node* hold(Owner owner, std::span<const Token> tokens);
  void release(Node* node);
  // Adds the part of the sequence that follows the held node, and moves the hold to its end.
  Node* extend(Node* held, const Sequence& sequence);
  // Makes the node, with which the sequence ends, resumable.
  void add_point(Node* node, const Sequence& sequence);

  std::vector<Token> tokens_to(const Node* node) const;
  // The rows up to the node's end, and with `whole` its point too.
  Snapshot snapshot(const Node* node, bool whole) const;

  // What is worth least: the node's point if it has one, and else its rows. Null if all that is left is held.
  Node* victim();
  void evict(Node* node);
  // Drops as much of this text's end as no other text shares.
  void forget(Owner owner, std::span<const Token> tokens);

  // Adds the owner's live nodes, the latest first. Where no points are needed, the ends of prompts and texts are knots.
  void sketch(Owner owner, CacheSketch& sketch) const;

  // Every node that has a point or no live child.
  std::vector<Node*> evictable() const;
  // Beside the pages, which the memory counts.
  size_t bytes() const { return live_nodes_ * kNodeBytes; }
  size_t held_pages() const { return held_pages_; }  // full ones, in each table that keeps every row
  size_t page_bytes() const { return page_bytes_; }  // of those tables together

  // Throws if a count is wrong. Gives every page and state that the tree holds.
  std::set<const std::byte*> audit() const;

 private:
  Node* add_child(Node* parent, std::span<const Token> tokens);
  // The child with which `tokens` start, split where they part from it. Null if there is none.
  Node* descend(Node* parent, std::span<const Token> tokens);
  void pin(Node* node, int change);
  void adopt_pages(Node* node, const Sequence& sequence);
  void drop_rows(Node* node);
  void remove_dead(Node* node);
  double worth(const Node* node) const;
  void rank(Node* node);

  Memory& memory_;
  std::vector<int> kept_tables_, window_tables_;
  size_t page_bytes_ = 0;
  std::map<Owner, std::shared_ptr<Node>> roots_;
  std::map<Rank, Node*> ranks_;
  std::list<Node*> dead_leaves_;  // the oldest first
  size_t live_nodes_ = 0, dead_nodes_ = 0, max_dead_nodes_, held_pages_ = 0;
  uint64_t clock_ = 0;
  double evicted_worth_ = 0;
};

}  // namespace khipu
