#include "memory/cache/prompt_cache.h"

#include <algorithm>
#include <numeric>

namespace khipu {
namespace {

// Of the limit, for the tokens of evicted texts.
size_t dead_bytes(size_t limit) { return std::min(limit / 64, 32 * kMiB); }

}  // namespace

PromptCache::PromptCache(Memory& memory, CacheOptions options)
    : memory_(memory),
      limit_(options.bytes - dead_bytes(options.bytes)),
      tree_(memory, dead_bytes(options.bytes)),
      background_(std::move(options.wake)) {
  memory.set_byte_limit(limit_);
  if (options.disk) disk_ = std::make_unique<DiskStore>(memory, std::move(*options.disk));
}

size_t PromptCache::footprint(int length) const {
  size_t bytes = sequence_bytes(memory_.layout(), {}, length) + (length / kPageRows + 4) * PrefixTree::kNodeBytes;
  // The last page is copied while the tree shares it, and a window moves on by taking a page before it releases one.
  for (int table = kFirstSequenceTable; table < memory_.tables(); ++table) bytes += memory_.page_bytes(table);
  return bytes;
}

PromptCache::Usage PromptCache::usage() const {
  Usage usage = usage_;
  usage.bytes = memory_.live_bytes() + tree_.bytes();
  return usage;
}

void PromptCache::resume_from_tree(Tenant& tenant, Owner owner, std::span<const Token> tokens, int limit) {
  tenant.match = tree_.match(owner, tokens, limit);
  Node* node = tree_.hold(owner, tokens.first(tenant.match.resumable));
  if (tenant.held_ != nullptr) tree_.release(tenant.held_);
  tenant.held_ = node;
  tenant.sequence = Sequence(memory_, tokens.first(node->end), tree_.snapshot(node, /*whole=*/true));
}

std::unique_ptr<Tenant> PromptCache::enter(Owner owner, std::span<const Token> tokens, int limit) {
  std::unique_ptr<Tenant> tenant(new Tenant(memory_));
  resume_from_tree(*tenant, owner, tokens, limit);
  if (disk_ && tenant->match.resumable < limit) start_search(*tenant, tokens, limit, 1);
  return tenant;
}

Room PromptCache::reserve(Tenant& tenant, int count) {
  Sequence& sequence = tenant.sequence;
  const Room room = make_room([&] { return sequence.bytes_to_extend(count); });
  if (room != Room::kMade) return room;
  std::vector<int> positions(count);
  std::iota(positions.begin(), positions.end(), sequence.length());
  sequence.reserve(positions);
  return room;
}

void PromptCache::publish(Tenant& tenant, bool point, bool ends_prompt) {
  const int from = tenant.published();
  tenant.held_ = tree_.extend(tenant.held_, tenant.sequence);
  if (point) tree_.add_point(tenant.held_, tenant.sequence);
  tenant.held_->ends_prompt |= ends_prompt;
  if (disk_) queue_writes(tenant.held_, from);
}

void PromptCache::leave(std::unique_ptr<Tenant> tenant) {
  // Rows that saw an encoder's input are no function of their tokens.
  if (tenant->settled() && !tenant->sequence.source()) {
    tenant->sequence.release_reserved();
    publish(*tenant, /*point=*/true);
    tenant->held_->ends_text = true;
  }
  abandon(std::move(tenant));
}

void PromptCache::abandon(std::unique_ptr<Tenant> tenant) {
  Node* node = tenant->held_;
  tenant.reset();  // first, so that the tree sees which pages are its alone
  tree_.release(node);
}

void PromptCache::adopt(Owner owner, Sequence sequence) {
  std::unique_ptr<Tenant> tenant = enter(owner, {}, 0);
  tenant->sequence = std::move(sequence);
  leave(std::move(tenant));
}

Room PromptCache::make_room(const std::function<size_t()>& bytes) {
  for (size_t needed = bytes(); needed > 0 && usage().bytes + promised_ + needed > limit_; needed = bytes()) {
    Node* victim = tree_.victim();
    if (victim == nullptr) {
      // Forks may have cut the running texts into more nodes than their footprints count. That must not end them.
      if (memory_.live_bytes() + promised_ + needed <= limit_) break;
      return busy() ? Room::kSoon : Room::kNone;
    }
    if (victim == being_written_.get()) return Room::kSoon;
    if (disk_ && deserves_writing(victim)) {
      if (due_.empty() || due_.front().node.lock().get() != victim) {
        due_.push_front({victim->weak_from_this(), victim->point != nullptr});
      }
      start_next_write();
      return Room::kSoon;
    }
    tree_.evict(victim);
  }
  return Room::kMade;
}

void PromptCache::in_background(size_t bytes, std::function<void()> work, std::function<void()> then) {
  promised_ += bytes;
  background_.start({std::move(work), [this, bytes, then = std::move(then)] {
                       promised_ -= bytes;
                       then();
                     }});
}

void PromptCache::forget(Owner owner, std::span<const Token> tokens, std::function<void()> then) {
  if (tokens.empty()) return then();
  tree_.forget(owner, tokens);
  const auto from_disk = [this, owner, text = std::vector(tokens.begin(), tokens.end())] {
    if (disk_) disk_->forget(owner, text);
  };
  background_.start({from_disk, std::move(then)});
}

void PromptCache::picture(Owner owner, std::function<void(CachePicture)> then) {
  const auto sketch = std::make_shared<CacheSketch>();
  const auto from_disk = [this, owner, sketch] {
    if (disk_) disk_->sketch(owner, *sketch);
  };
  background_.start({from_disk, [this, owner, sketch, then = std::move(then)] {
                       tree_.sketch(owner, *sketch);
                       then(sketch->finish());
                     }});
}

bool PromptCache::tend(std::chrono::milliseconds patience) {
  const bool news = background_.collect(patience);
  start_next_write();
  return news;
}

}  // namespace khipu
