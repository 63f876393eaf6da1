// The one manager: it holds every page and state of a context, whatever kinds of layer declared them.
#pragma once

#include <deque>
#include <memory>

#include "base/error.h"
#include "base/memory_layout.h"
#include "base/page_keeper.h"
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
  static constexpr int kState = PageKeeper::kState;

  Memory(MemoryLayout layout, std::unique_ptr<RowCodec> codec, const MemoryOptions& options = {},
         std::shared_ptr<PageKeeper> keeper = std::make_shared<PageKeeper>());
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  // Each of these throws OutOfMemory. The first two are for the host to fill.
  Page take_page(int table);
  Page take_state() { return take_page(kState); }
  // For a step to write: a copy of the page, or if that is null, a state of zeros or unspecified rows.
  Page take_for_step(int table, const Page& original = nullptr);

  // For the host to read. It may lie in `buffer`.
  std::span<std::byte> contents(int table, const Page& page, std::vector<std::byte>& buffer) const {
    return keeper_->contents(table, bytes_of(table, page), buffer);
  }

  const MemoryLayout& layout() const { return layout_; }
  int tables() const { return static_cast<int>(layout_.tables.size()); }
  PageKeeper& keeper() const { return *keeper_; }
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
  std::span<std::byte> bytes_of(int table, const Page& page) const {
    return {page.get(), table == kState ? layout_.state_bytes : layout_.tables[table].page_bytes};
  }

  MemoryLayout layout_;
  std::unique_ptr<RowCodec> codec_;
  MemoryOptions options_;
  std::shared_ptr<PageKeeper> keeper_;
  std::deque<PagePool> pools_;  // one for each table, then one for states
};

}  // namespace khipu
