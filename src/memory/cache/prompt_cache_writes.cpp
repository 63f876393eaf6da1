// What goes to the disk, and when. One write is under way at a time, so a slow disk holds little memory back.
#include <algorithm>

#include "memory/cache/prompt_cache.h"

namespace khipu {
namespace {

using Node = PrefixTree::Node;

// A point that saves fewer tokens than one for this many bytes takes longer to read back than they do to compute.
constexpr size_t kMostBytesForToken = kMiB;

size_t tokens_since_saved_point(const Node* node) {
  const Node* earlier = node->parent;
  while (!earlier->point_saved) earlier = earlier->parent;
  return node->end - earlier->end;
}

}  // namespace

// Of its windows, only the rows since the last point are new.
size_t PromptCache::point_bytes(size_t new_tokens) const {
  size_t bytes = memory_.layout().state_bytes;
  for (const Table& table : memory_.layout().tables) {
    bytes += std::min<size_t>(new_tokens, table.retention.size) * table.page_bytes / kPageRows;
  }
  return bytes;
}

bool PromptCache::deserves_writing(const Node* node) const {
  if (!node->point) return !node->rows_saved && !memory_.layout().forgets();
  if (node->point_saved) return false;
  const size_t tokens = tokens_since_saved_point(node);
  return point_bytes(tokens) <= tokens * kMostBytesForToken;
}

// Full pages go at once. So does a point, if the rows since the last one outweigh it.
void PromptCache::queue_writes(Node* node, int from) {
  const size_t tokens = node->point && !node->point_saved ? tokens_since_saved_point(node) : 0;
  if (tokens > 0 && tokens * tree_.page_bytes() / kPageRows >= point_bytes(tokens)) {
    due_.push_back({node->weak_from_this(), /*with_point=*/true});
    return;
  }
  while (node->end % kPageRows != 0) node = node->parent;
  if (node->end > from && !node->rows_saved && tree_.page_bytes() > 0) due_.push_back({node->weak_from_this(), false});
}

void PromptCache::flush() {
  if (!disk_) return;
  std::vector<Node*> nodes = tree_.evictable();
  std::erase_if(nodes, [this](const Node* node) { return !deserves_writing(node); });
  // Points in the middle go from the start on, so that each is weighed against the last that was written.
  std::ranges::sort(nodes, {}, [](const Node* node) {
    return node->live_children == 0 ? -static_cast<int64_t>(node->last_use) : int64_t{node->end};
  });
  due_.clear();
  for (Node* node : nodes) due_.push_back({node->weak_from_this(), node->point != nullptr});
}

void PromptCache::mark_saved(Node* node, bool with_point) {
  node->point_saved |= with_point;
  for (; !node->rows_saved; node = node->parent) node->rows_saved = true;
}

void PromptCache::start_next_write() {
  while (!being_written_ && !due_.empty()) {
    const std::shared_ptr<Node> node = due_.front().node.lock();
    const bool with_point = due_.front().with_point && node && node->point && deserves_writing(node.get());
    due_.pop_front();
    if (!node || !node->live || (node->rows_saved && !with_point)) continue;
    // A write that fails is not tried again, so that a full disk cannot hold up evictions.
    mark_saved(node.get(), with_point);
    being_written_ = node;
    const auto totals = std::make_shared<Usage>();
    const auto write = [this, with_point, totals, owner = node->owner, tokens = tree_.tokens_to(node.get()),
                        snapshot = tree_.snapshot(node.get(), with_point)] {
      disk_->save(owner, tokens, snapshot, with_point, [this] { background_.run_urgent(); });
      *totals = {.disk_bytes = disk_->stored_bytes(), .disk_written_bytes = disk_->written_bytes()};
    };
    background_.start({write, [this, totals] {
                         being_written_.reset();
                         usage_.disk_bytes = totals->disk_bytes;
                         usage_.disk_written_bytes = totals->disk_written_bytes;
                       }});
  }
}

}  // namespace khipu
