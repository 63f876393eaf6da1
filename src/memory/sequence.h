// A run of tokens, and the pages that hold their rows.
#pragma once

#include <span>
#include <vector>

#include "base/token.h"
#include "memory/page_pool.h"

namespace khipu {

// A copy is a fork: it shares every page, and whichever side next writes into a shared page first takes its own copy.
// Full pages are never written, so they are never copied.
class Sequence {
 public:
  explicit Sequence(PagePool& pool) : pool_(&pool) {}

  int length() const { return static_cast<int>(tokens_.size()); }
  std::span<const Token> tokens() const { return tokens_; }
  // Row r is in page r / page_rows.
  std::span<const Page> pages() const { return pages_; }
  const PagePool& pool() const { return *pool_; }

  // Makes the next `count` rows writable. If it throws, the sequence's tokens and rows are as they were.
  void reserve(int count);
  // Records that the rows of `tokens`, which were reserved, are now written.
  void commit(std::span<const Token> tokens);
  // Keeps at most the first `count` tokens.
  void truncate(int count);

 private:
  PagePool* pool_;
  std::vector<Token> tokens_;
  std::vector<Page> pages_;
};

}  // namespace khipu
