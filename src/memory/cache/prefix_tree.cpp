#include "memory/cache/prefix_tree.h"

#include <algorithm>
#include <cassert>

#include "base/bytes.h"

namespace khipu {

using Node = PrefixTree::Node;

PrefixTree::PrefixTree(Memory& memory, size_t dead_bytes) : memory_(memory), max_dead_nodes_(dead_bytes / kNodeBytes) {
  for (int table = kFirstSequenceTable; table < memory.tables(); ++table) {
    const Table& declared = memory.layout().tables[table];
    (declared.keeps_all() ? kept_tables_ : window_tables_).push_back(table);
    if (declared.keeps_all()) page_bytes_ += declared.page_bytes;
  }
}

// A long text is too deep for destructors that call each other.
PrefixTree::~PrefixTree() {
  std::vector<std::shared_ptr<Node>> left;
  for (auto& [owner, root] : roots_) left.push_back(std::move(root));
  while (!left.empty()) {
    const std::shared_ptr<Node> node = std::move(left.back());
    left.pop_back();
    for (auto& [token, child] : node->children) left.push_back(std::move(child));
  }
}

Match PrefixTree::match(Owner owner, std::span<const Token> tokens, int limit) const {
  Match match;
  const auto root = roots_.find(owner);
  if (root == roots_.end()) return match;
  for (const Node* node = root->second.get(); match.known < std::ssize(tokens);) {
    const auto child = node->children.find(tokens[match.known]);
    if (child == node->children.end()) break;
    node = child->second.get();
    match.known += common_prefix(node->tokens, tokens.subspan(match.known));
    if (node->live) match.held = match.known;
    if (node->pins > 0) match.in_use = match.known;
    if (match.known < node->end) break;
    if (node->ends_prompt) match.prompt_end = node->end;
    match.ends_text = node->ends_text && node->children.empty();
    if (node->end > limit) continue;
    if (node->point) match.resumable = node->end;
    match.point_evicted = !node->point && (match.point_evicted || node->point_evicted);
  }
  if (!memory_.layout().forgets()) match.resumable = std::min(match.held, limit);
  return match;
}

Node* PrefixTree::add_child(Node* parent, std::span<const Token> tokens) {
  auto node = std::make_shared<Node>();
  node->parent = parent;
  node->tokens.assign(tokens.begin(), tokens.end());
  node->end = parent->end + static_cast<int>(tokens.size());
  node->owner = parent->owner;
  node->serial = ++clock_;
  return (parent->children[tokens[0]] = std::move(node)).get();
}

Node* PrefixTree::descend(Node* parent, std::span<const Token> tokens) {
  const auto found = parent->children.find(tokens[0]);
  if (found == parent->children.end()) return nullptr;
  const int same = common_prefix(found->second->tokens, tokens);
  if (same == std::ssize(found->second->tokens)) return found->second.get();

  std::shared_ptr<Node> later = std::move(found->second);
  Node* earlier = add_child(parent, tokens.first(same));
  earlier->rows = later->rows;
  earlier->live = later->live;
  earlier->live_children = later->live ? 1 : 0;
  earlier->pins = later->pins;
  earlier->rows_saved = later->rows_saved;
  earlier->last_use = later->last_use;
  earlier->base_worth = later->base_worth;
  ++(earlier->live ? live_nodes_ : dead_nodes_);
  later->tokens.erase(later->tokens.begin(), later->tokens.begin() + same);
  later->parent = earlier;
  const Token first = later->tokens[0];
  earlier->children[first] = std::move(later);
  return earlier;
}

void PrefixTree::pin(Node* node, int change) {
  if (node->end % kPageRows == 0 && (node->pins == 0 || node->pins + change == 0)) held_pages_ += change;
  node->pins += change;
  node->last_use = ++clock_;
  node->base_worth = evicted_worth_;
  rank(node);
}

Node* PrefixTree::hold(Owner owner, std::span<const Token> tokens) {
  std::shared_ptr<Node>& root = roots_[owner];
  if (!root) {
    root = std::make_shared<Node>();
    root->owner = owner;
    root->live = root->rows_saved = root->point_saved = true;
  }
  Node* node = root.get();
  while (node->end < std::ssize(tokens)) {
    node = descend(node, tokens.subspan(node->end));
    assert(node != nullptr && node->live);
    pin(node, 1);
  }
  return node;
}

void PrefixTree::release(Node* node) {
  for (; node->parent != nullptr; node = node->parent) pin(node, -1);
}

// The sequence's page has all the rows of the copy that it was made from, so that copy can go.
void PrefixTree::adopt_pages(Node* node, const Sequence& sequence) {
  const int page = node->start() / kPageRows;
  for (; node->parent != nullptr && node->start() / kPageRows == page; node = node->parent) {
    node->rows.clear();
    for (const int table : kept_tables_) node->rows.push_back(sequence.pages(table)[page]);
    if (!node->point) continue;
    for (const int table : window_tables_) {
      std::vector<Page>& window = node->point->pages[table];
      if (const Page& newer = sequence.pages(table)[page]; newer && !window.empty()) window.back() = newer;
    }
  }
}

Node* PrefixTree::extend(Node* held, const Sequence& sequence) {
  while (held->end < sequence.length()) {
    const int end = std::min(round_up(held->end + 1, kPageRows), sequence.length());
    const std::span<const Token> tokens = sequence.tokens().first(end).subspan(held->end);
    Node* node = descend(held, tokens);
    if (node == nullptr) {
      node = add_child(held, tokens);
      ++dead_nodes_;
    }
    if (!std::exchange(node->live, true)) {
      if (const auto place = std::exchange(node->among_dead, std::nullopt)) dead_leaves_.erase(*place);
      --dead_nodes_;
      ++live_nodes_;
      ++held->live_children;
      rank(held);
    }
    adopt_pages(node, sequence);
    pin(node, 1);
    held = node;
  }
  return held;
}

void PrefixTree::add_point(Node* node, const Sequence& sequence) {
  if (!memory_.layout().forgets() || node->parent == nullptr) return;
  node->point =
      std::make_unique<Snapshot>(Snapshot{std::vector<std::vector<Page>>(memory_.tables()), sequence.state()});
  for (const int table : window_tables_) {
    const std::span<const Page> pages = sequence.pages(table).first(divide_up(node->end, kPageRows));
    node->point->pages[table].assign(pages.begin() + memory_.layout().tables[table].first_page(node->end), pages.end());
  }
  node->point_evicted = false;
  rank(node);
}

std::vector<Token> PrefixTree::tokens_to(const Node* node) const {
  std::vector<Token> tokens(node->end);
  for (; node->parent != nullptr; node = node->parent) std::ranges::copy(node->tokens, tokens.begin() + node->start());
  return tokens;
}

Snapshot PrefixTree::snapshot(const Node* node, bool whole) const {
  Snapshot snapshot{std::vector<std::vector<Page>>(memory_.tables())};
  const int pages = divide_up(node->end, kPageRows);
  for (int table = kFirstSequenceTable; table < memory_.tables(); ++table) snapshot.pages[table].resize(pages);
  if (whole && node->point) {
    snapshot.state = node->point->state;
    for (const int table : window_tables_) {
      std::ranges::copy_backward(node->point->pages[table], snapshot.pages[table].end());
    }
  }
  for (; node->parent != nullptr; node = node->parent) {
    for (size_t index = 0; index < kept_tables_.size(); ++index) {
      Page& page = snapshot.pages[kept_tables_[index]][node->start() / kPageRows];
      if (!page) page = node->rows[index];  // the last node in a page has the most of it
    }
  }
  return snapshot;
}

void PrefixTree::sketch(Owner owner, CacheSketch& sketch) const {
  std::vector<std::pair<const Node*, int>> due;  // with the place before them
  if (roots_.contains(owner)) due.emplace_back(roots_.at(owner).get(), CacheSketch::kRoot);
  for (int count = 0; !due.empty(); ++count) {
    if (count == CacheSketch::kMaxRuns) return sketch.leave_out_rest();
    const auto [node, before] = due.back();
    due.pop_back();
    const int place =
        sketch.add_run(before, node->tokens, CacheSketch::kInMemory | (node->pins > 0 ? CacheSketch::kInUse : 0));
    if (memory_.layout().forgets() ? node->point != nullptr : node->ends_prompt || node->ends_text) {
      sketch.add_knot(place, CacheSketch::kInMemory);
    }
    const size_t first = due.size();
    for (const auto& child : node->children) {
      if (child.second->live) due.emplace_back(child.second.get(), place);
    }
    std::ranges::sort(std::span(due).subspan(first), {}, [](const auto& one) { return one.first->last_use; });
  }
}

std::set<const std::byte*> PrefixTree::audit() const {
  std::set<const std::byte*> blocks;
  size_t live = 0, dead = 0, held = 0, ranked = 0;
  std::vector<const Node*> left;
  for (const auto& [owner, root] : roots_) left.push_back(root.get());
  while (!left.empty()) {
    const Node* node = left.back();
    left.pop_back();
    int live_children = 0, pins_below = 0;
    for (const auto& [token, child] : node->children) {
      left.push_back(child.get());
      live_children += child->live ? 1 : 0;
      pins_below += child->pins;
      if (child->parent != node || child->start() != node->end) fail("a node at {} is misplaced", child->end);
    }
    if (live_children != node->live_children) fail("a node at {} miscounts its children", node->end);
    if (node->parent == nullptr) continue;
    if (node->pins < pins_below || (!node->live && (node->pins > 0 || live_children > 0))) {
      fail("a node at {} is in use below and not above", node->end);
    }
    ++(node->live ? live : dead);
    held += node->pins > 0 && node->end % kPageRows == 0 ? 1 : 0;
    ranked += node->point || (node->live && node->pins == 0 && live_children == 0) ? 1 : 0;
    for (const Page& page : node->rows) blocks.insert(page.get());
    if (!node->point) continue;
    blocks.insert(node->point->state.get());
    for (const std::vector<Page>& window : node->point->pages) {
      for (const Page& page : window) blocks.insert(page.get());
    }
  }
  if (live != live_nodes_ || dead != dead_nodes_ || held != held_pages_ || ranked != ranks_.size()) {
    fail("the tree's totals are wrong");
  }
  blocks.erase(nullptr);
  return blocks;
}

}  // namespace khipu
