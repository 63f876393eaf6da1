#include "memory/sequence.h"

#include <algorithm>
#include <cassert>
#include <cstring>

#include "base/bytes.h"

namespace khipu {

void Sequence::reserve(int count) {
  if (count == 0) return;
  const size_t needed = divide_up<size_t>(tokens_.size() + count, pool_->page_rows());
  for (size_t index = length() / pool_->page_rows(); index < needed; ++index) {
    if (index == pages_.size()) {
      pages_.push_back(pool_->take());
    } else if (pages_[index].use_count() > 1) {
      Page own = pool_->take();
      std::memcpy(own.get(), pages_[index].get(), pool_->page_bytes());
      pages_[index] = std::move(own);
    }
  }
}

void Sequence::commit(std::span<const Token> tokens) {
  assert(tokens_.size() + tokens.size() <= pages_.size() * pool_->page_rows());
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
}

void Sequence::truncate(int count) {
  tokens_.resize(std::clamp(count, 0, length()));
  pages_.resize(divide_up(length(), pool_->page_rows()));
}

}  // namespace khipu
