#include "memory/cache/cache_picture.h"

#include <algorithm>

namespace khipu {
namespace {

constexpr size_t kMaxCords = 600;  // more could not be told apart on a screen

}  // namespace

int CacheSketch::add_run(int after, std::span<const Token> tokens, int marks) {
  while (!tokens.empty()) {
    const auto fresh = static_cast<int>(runs_.size());
    int run = runs_[after].next.try_emplace(tokens[0], fresh).first->second;
    if (run == fresh) runs_.push_back({{tokens.begin(), tokens.end()}});
    std::vector<Token>& known = runs_[run].tokens;
    const auto parting = std::ranges::mismatch(known, tokens).in1;
    tokens = tokens.subspan(parting - known.begin());
    if (parting != known.end()) {
      Run shared{{known.begin(), parting}, {{*parting, run}}, runs_[run].marks};
      known.erase(known.begin(), parting);
      run = runs_[after].next[shared.tokens[0]] = fresh;
      runs_.push_back(std::move(shared));
    }
    runs_[run].marks |= marks;
    after = run;
  }
  return after;
}

CachePicture CacheSketch::finish() const {
  CachePicture picture{.is_whole = is_whole_};
  std::vector<std::pair<int, int>> due;  // a run, and the cord before it
  const auto branch = [&](const Run& run, int cord) {
    const size_t first = due.size();
    for (const auto& next : run.next) due.emplace_back(next.second, cord);
    // Runs were added in the order of their last use.
    std::sort(due.begin() + first, due.end(), std::greater());
  };
  branch(runs_[kRoot], -1);
  while (!due.empty() && picture.cords.size() < kMaxCords) {
    const auto [first, parent] = due.back();
    due.pop_back();
    const Run* run = &runs_[first];
    const int marks = run->marks, start = parent < 0 ? 0 : picture.cords[parent].end;
    Cord cord{parent, start, start, (marks & kInMemory) != 0, (marks & kOnDisk) != 0, (marks & kInUse) != 0};
    for (;; run = &runs_[run->next.begin()->second]) {
      cord.end += static_cast<int>(run->tokens.size());
      if (run->knots != 0) cord.knots.push_back({cord.end, (run->knots & kInMemory) != 0});
      if (run->next.size() != 1 || runs_[run->next.begin()->second].marks != marks) break;
    }
    branch(*run, static_cast<int>(picture.cords.size()));
    picture.cords.push_back(std::move(cord));
  }
  picture.is_whole &= due.empty();
  return picture;
}

}  // namespace khipu
