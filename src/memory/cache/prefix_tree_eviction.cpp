// GreedyDual: an item's rank is the tokens that it saves for each byte, on top of the rank of the last item that had
// been evicted when it was used. So cheap items go first, and unused dear ones in the end.
#include <algorithm>

#include "memory/cache/prefix_tree.h"

namespace khipu {
namespace {

using Node = PrefixTree::Node;

// The chance that a text is resumed in its middle, beside the chance at its end or at a fork.
constexpr double kMiddleWeight = 1.0 / 16;

}  // namespace

double PrefixTree::worth(const Node* node) const {
  const MemoryLayout& layout = memory_.layout();
  if (!layout.forgets()) return 0;  // every row is worth the same, so the last use decides
  if (!node->point) return -1;      // nothing can resume from these rows
  const Node* earlier = node->parent;
  while (earlier->parent != nullptr && !earlier->point) earlier = earlier->parent;
  const double tokens = node->end - earlier->end;
  double bytes = static_cast<double>(kNodeBytes + layout.state_bytes);
  for (const int table : window_tables_) {
    const auto own = std::ranges::count(node->point->pages[table], 1, &Page::use_count);
    bytes += static_cast<double>(own * layout.tables[table].page_bytes);
  }
  if (node->live_children == 0) bytes += tokens * static_cast<double>(page_bytes_) / kPageRows;
  return node->base_worth + (node->live_children == 1 ? kMiddleWeight : 1) * tokens / bytes;
}

void PrefixTree::rank(Node* node) {
  if (const auto old = std::exchange(node->rank, std::nullopt)) ranks_.erase(*old);
  const bool is_free_leaf = node->live && node->live_children == 0 && node->pins == 0;
  if (node->parent == nullptr || (!node->point && !is_free_leaf)) return;
  node->rank = Rank{worth(node), node->last_use, node->serial};
  ranks_.emplace(*node->rank, node);
}

// A point gains when the one before it goes. That is found out here, when it would be the next.
Node* PrefixTree::victim() {
  while (!ranks_.empty()) {
    const auto [least, node] = *ranks_.begin();
    if (worth(node) <= std::get<double>(least)) return node;
    rank(node);
  }
  return nullptr;
}

void PrefixTree::evict(Node* node) {
  if (!node->point) {
    drop_rows(node);
    while (dead_nodes_ > max_dead_nodes_) remove_dead(dead_leaves_.front());
    return;
  }
  evicted_worth_ = std::max(evicted_worth_, worth(node));
  node->point.reset();
  node->point_evicted = true;
  rank(node);
}

void PrefixTree::drop_rows(Node* node) {
  node->live = node->rows_saved = node->point_saved = false;
  node->rows.clear();
  node->point.reset();
  rank(node);
  --live_nodes_;
  ++dead_nodes_;
  if (node->children.empty()) node->among_dead = dead_leaves_.insert(dead_leaves_.end(), node);

  Node* parent = node->parent;
  --parent->live_children;
  rank(parent);
  // The nodes before it in its page may hold its copy of that page. Another branch's copy serves them as well.
  for (; parent->end % kPageRows != 0; parent = parent->parent) {
    const auto heir = std::ranges::find_if(parent->children, [](const auto& child) { return child.second->live; });
    if (heir != parent->children.end()) parent->rows = heir->second->rows;
  }
}

void PrefixTree::remove_dead(Node* node) {
  if (node->among_dead) dead_leaves_.erase(*node->among_dead);
  --dead_nodes_;
  Node* parent = node->parent;
  const Token first = node->tokens[0];
  parent->children.erase(first);
  if (!parent->live && parent->children.empty()) parent->among_dead = dead_leaves_.insert(dead_leaves_.begin(), parent);
}

void PrefixTree::forget(Owner owner, std::span<const Token> tokens) {
  const auto root = roots_.find(owner);
  if (root == roots_.end() || match(owner, tokens, 0).known < std::ssize(tokens)) return;
  Node* node = root->second.get();
  while (node->end < std::ssize(tokens)) node = descend(node, tokens.subspan(node->end));
  while (node->parent != nullptr && node->children.empty() && node->pins == 0) {
    if (node->live) drop_rows(node);
    remove_dead(std::exchange(node, node->parent));
  }
}

std::vector<Node*> PrefixTree::evictable() const {
  std::vector<Node*> nodes;
  for (const auto& [rank, node] : ranks_) nodes.push_back(node);
  return nodes;
}

}  // namespace khipu
