#include "memory/memory.h"

#include "base/bytes.h"

namespace khipu {

Memory::Memory(MemoryLayout layout, std::unique_ptr<RowCodec> codec, const MemoryOptions& options,
               std::shared_ptr<PageKeeper> keeper)
    : layout_(std::move(layout)), codec_(std::move(codec)), options_(options), keeper_(std::move(keeper)) {
  if (options.max_marks < 1) fail("a sequence must be allowed at least 1 mark, not {}", options.max_marks);
  for (const Table& table : layout_.tables) pools_.emplace_back(table.page_bytes, keeper_.get());
  pools_.emplace_back(layout_.state_bytes, keeper_.get());
}

Page Memory::take_page(int table) {
  PagePool& pool = table == kState ? pools_.back() : pools_[table];
  if (options_.byte_limit > 0 && live_bytes() + pool.page_bytes() > options_.byte_limit) {
    throw OutOfMemory(fmt::format("sequences hold {}, and another {} would pass the memory limit of {}",
                                  format_bytes(live_bytes()), format_bytes(pool.page_bytes()),
                                  format_bytes(options_.byte_limit)));
  }
  try {
    return pool.take();
  } catch (const Error& refusal) {
    throw OutOfMemory(refusal.what());
  }
}

Page Memory::take_for_step(int table, const Page& original) {
  Page page = take_page(table);
  original ? keeper_->copy(table, original.get(), bytes_of(table, page)) : keeper_->start(table, bytes_of(table, page));
  return page;
}

size_t Memory::live_bytes() const {
  size_t bytes = 0;
  for (const PagePool& pool : pools_) bytes += pool.live_bytes();
  return bytes;
}

PagePool::Audit Memory::audit() const {
  PagePool::Audit total;
  for (const PagePool& pool : pools_) {
    const PagePool::Audit part = pool.audit();
    total.live_pages += part.live_pages;
    total.free_pages += part.free_pages;
    total.pool_pages += part.pool_pages;
    total.pool_bytes += part.pool_bytes;
  }
  return total;
}

}  // namespace khipu
