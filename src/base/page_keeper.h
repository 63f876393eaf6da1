#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

namespace khipu {

// Looks after what pages and states hold. Each has its full size in the host's address space, and is named by that
// address. This keeper leaves all of it there; another may have parts on a GPU, where the host's bytes are not touched.
// A page that is new may be filled by the host, until a step has used it.
class PageKeeper {
 public:
  // In the place of a table.
  static constexpr int kState = -1;

  virtual ~PageKeeper() = default;

  // For a new page that a step is to write. A state becomes zeros, and rows stay unspecified.
  virtual void start(int table, std::span<std::byte> page) {
    if (table == kState) std::memset(page.data(), 0, page.size());
  }
  virtual void copy(int /*table*/, const std::byte* from, std::span<std::byte> to) {
    std::memcpy(to.data(), from, to.size());
  }
  // The page itself, or a whole copy in `buffer`. Any thread may ask.
  virtual std::span<std::byte> contents(int /*table*/, std::span<std::byte> page, std::vector<std::byte>& /*buffer*/) {
    return page;
  }
  // Between steps: the last one's pages need no longer stay where they are.
  virtual void end_step() {}
  // Whether a step would have to wait for a part of the page to be fetched, which any thread may do ahead of it.
  virtual bool is_away(int /*table*/, const std::byte* /*page*/) { return false; }
  virtual void fetch(int /*table*/, std::byte* /*page*/) {}
  // Before the page is freed, on any thread.
  virtual void forget(const std::byte* /*page*/) {}
};

}  // namespace khipu
