#include "memory/page_pool.h"

#include <algorithm>

#include "base/bytes.h"

namespace khipu {
namespace {

// A page that is larger is a slab by itself.
constexpr size_t kSlabBytes = 2 * kMiB;

}  // namespace

PagePool::PagePool(size_t page_bytes, PageKeeper* keeper)
    : page_bytes_(round_up(std::max<size_t>(page_bytes, 1), 64)),
      slab_pages_(std::max<size_t>(kSlabBytes / page_bytes_, 1)),
      keeper_(keeper) {}

Page PagePool::take() {
  std::unique_lock lock(mutex_);
  if (slabs_.empty() || slabs_.front().free.empty()) {
    Slab fresh{slab_pages_ == 1 ? Mapping::huge(page_bytes_) : Mapping::anonymous(slab_pages_ * page_bytes_), {}};
    for (size_t index = slab_pages_; index-- > 0;) fresh.free.push_back(fresh.memory.data() + index * page_bytes_);
    slabs_.push_front(std::move(fresh));
  }
  const auto slab = slabs_.begin();
  std::byte* page = slab->free.back();
  slab->free.pop_back();
  if (slab->free.empty()) slabs_.splice(slabs_.end(), slabs_, slab);
  ++live_pages_;
  lock.unlock();
  return {page, [this, slab](std::byte* unused) { give_back(slab, unused); }};
}

void PagePool::give_back(Slabs::iterator slab, std::byte* page) {
  keeper_->forget(page);
  const std::lock_guard lock(mutex_);
  --live_pages_;
  slab->free.push_back(page);
  if (slab->free.size() == slab_pages_) {
    slabs_.erase(slab);
  } else {
    release_anonymous_pages({page, page_bytes_});
    slabs_.splice(slabs_.begin(), slabs_, slab);
  }
}

PagePool::Audit PagePool::audit() const {
  const std::lock_guard lock(mutex_);
  Audit audit{.live_pages = live_pages_};
  for (const Slab& slab : slabs_) {
    audit.free_pages += slab.free.size();
    audit.pool_pages += slab_pages_;
    audit.pool_bytes += slab.memory.size();
  }
  return audit;
}

}  // namespace khipu
