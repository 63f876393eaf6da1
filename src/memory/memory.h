// The one manager: it holds every page and state of a context, whatever kinds of layer declared them.
#pragma once

#include <deque>
#include <memory>

#include "base/error.h"
#include "base/memory_layout.h"
#include "base/row_codec.h"
#include "memory/page_pool.h"

namespace khipu {

class OutOfMemory : public Error {
 public:
  using Error::Error;
};

struct MemoryOptions {
  size_t byte_limit = 0;      // on live pages and states; 0 for none
  bool keep_windows = false;  // never release rows behind a window, so that any length can be resumed
  int max_marks = 32;         // in one sequence
};

// It must outlive its sequences. Any thread may take pages.
class Memory {
 public:
  Memory(MemoryLayout layout, std::unique_ptr<RowCodec> codec, const MemoryOptions& options = {});
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  // Their contents are unspecified. Both throw OutOfMemory.
  Page take_page(int table) { return take(pools_[table]); }
  Page take_state() { return take(pools_.back()); }

  const MemoryLayout& layout() const { return layout_; }
  int tables() const { return static_cast<int>(layout_.tables.size()); }
  const RowCodec& codec() const { return *codec_; }
  const MemoryOptions& options() const { return options_; }
  void set_byte_limit(size_t bytes) { options_.byte_limit = bytes; }

  // What one of them adds to live_bytes().
  size_t page_bytes(int table) const { return pools_[table].page_bytes(); }
  size_t state_bytes() const { return layout_.state_bytes == 0 ? 0 : pools_.back().page_bytes(); }
  size_t live_bytes() const;
  // Over all pools; a state counts as a page.
  PagePool::Audit audit() const;

 private:
  Page take(PagePool& pool);

  MemoryLayout layout_;
  std::unique_ptr<RowCodec> codec_;
  MemoryOptions options_;
  std::deque<PagePool> pools_;  // one for each table, then one for states
};

}  // namespace khipu
