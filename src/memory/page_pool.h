// Reference-counted pages of one size. It knows nothing of what they hold.
#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "base/mapping.h"
#include "base/page_keeper.h"

namespace khipu {

// The page returns to its pool when the last copy goes.
using Page = std::shared_ptr<std::byte>;

// Pages are cut from slabs, which are taken from the system when needed and given back when empty. A free page in a
// slab takes no memory either, so the process holds what is live. Threads may share a pool.
class PagePool {
 public:
  struct Audit {
    size_t live_pages = 0;
    size_t free_pages = 0;
    size_t pool_pages = 0;  // always the sum of the two
    size_t pool_bytes = 0;
  };

  // The keeper is told of each page that comes back.
  PagePool(size_t page_bytes, PageKeeper* keeper);
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;

  // 64-byte aligned, with unspecified contents. It must not outlive the pool.
  Page take();

  size_t page_bytes() const { return page_bytes_; }
  size_t live_bytes() const { return live_pages_ * page_bytes_; }
  Audit audit() const;

 private:
  struct Slab {
    Mapping memory;
    std::vector<std::byte*> free;
  };
  using Slabs = std::list<Slab>;

  void give_back(Slabs::iterator slab, std::byte* page);

  size_t page_bytes_;
  size_t slab_pages_;
  PageKeeper* keeper_;
  std::atomic<size_t> live_pages_ = 0;
  mutable std::mutex mutex_;
  Slabs slabs_;  // those with a free page come first
};

}  // namespace khipu
