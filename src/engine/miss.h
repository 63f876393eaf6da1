// Why a prompt was not found whole in the cache.
#pragma once

#include <optional>
#include <string>

namespace khipu {

struct Match;
struct Prompt;

struct Miss {
  enum class Kind {
    kNone,     // it repeats or extends a retained text
    kNew,      // it matches none
    kChanged,  // it departs from one
    kEvicted,  // known tokens were read again, because their rows or their resume point had gone
    kGap       // known tokens were read again, because they lay between two resume points
  };
  static constexpr const char* kNames[] = {"none", "new", "changed", "evicted", "gap"};

  Kind kind = Kind::kNone;
  std::optional<int> message;  // of a changed chat: the first that differs

  const char* name() const { return kNames[static_cast<int>(kind)]; }
};

// `limit` is the most tokens that could have been reused.
Miss explain_miss(const Prompt& prompt, const Match& match, int limit);

}  // namespace khipu
