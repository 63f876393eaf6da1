#include "compute/cuda/row_chain.h"

#include <optional>
#include <utility>

namespace khipu::cuda {
namespace {

using Links = std::span<const RowChain::Link>;

bool is_plain(const NormWork& norm) { return !norm.centred && norm.bias == nullptr; }

// Follows a row from link to link, for as long as each takes what the one before gave.
class WholeRowMatcher {
 public:
  explicit WholeRowMatcher(Links links) : rest_(links) {}

  std::optional<WholeRowTask> match(RowChoice choice) {
    task_.choice = choice;
    take_start();
    take_norm(task_.first_norm);
    take_sum();
    take_norm(task_.second_norm);
    const bool only_rounds = task_.mixture.used == 0 && task_.term.data == nullptr &&
                             task_.first_norm.weight == nullptr && task_.second_norm.weight == nullptr;
    if (const auto round = next<RoundWork>(); round && round->parts == 1 && reads(round->input, round->columns)) {
      task_.rounded = round->result;
      rest_ = rest_.subspan(1);
    }
    const int widest = only_rounds ? WholeRowTask::kMaxWidth : WholeRowTask::kMaxNormedWidth;
    return rest_.empty() && task_.width % 2 == 0 && task_.width <= widest ? std::optional(task_) : std::nullopt;
  }

 private:
  template <class Work>
  std::optional<Work> next() const {
    return rest_.empty() ? std::nullopt : rest_[0].work.as<Work>();
  }

  bool reads(FloatRows input, int width) {
    if (task_.width == 0) task_.input = held_ = input, task_.width = width;
    if (input.data != held_.data || width != task_.width) return false;
    if (unread_ != nullptr) *unread_ = {};
    return true;
  }

  void gives(FloatRows& result) {
    held_ = result;
    unread_ = rest_[0].read_once ? &result : nullptr;
    rest_ = rest_.subspan(1);
  }

  void take_start() {
    if (const auto mixture = next<MixExpertsWork>()) {
      task_.mixture = *mixture;
      task_.width = mixture->width;
      gives(task_.start = mixture->result);
    } else if (const auto copy = next<CopyWork>(); copy && copy->parts == 1 && copy->from_rows != nullptr &&
                                                   copy->to_rows == nullptr && copy->factors == nullptr) {
      reads(copy->from, copy->count);
      task_.input_rows = copy->from_rows;
      gives(task_.start = copy->to);
    }
  }

  void take_norm(NormWork& place) {
    const auto norm = next<NormWork>();
    if (!norm || !is_plain(*norm) || norm->runs != 1 || norm->run_width <= kWidestWarpRun) return;
    if (reads(norm->input, norm->run_width)) gives((place = *norm).result);
  }

  // The term is loaded first of all, so it must not be a result of this chain.
  void take_sum() {
    const auto pair = next<PairWork>();
    if (!pair || pair->multiplies || pair->run != 1 || pair->right.stride == 0) return;
    const bool holds_right = pair->right.data == held_.data;
    const FloatRows term = holds_right ? pair->left : pair->right;
    if (term.data == task_.start.data || term.data == task_.first_norm.result.data) return;
    if (!reads(holds_right ? pair->right : pair->left, pair->width)) return;
    task_.term = term;
    gives(task_.sum = pair->result);
  }

  Links rest_;
  WholeRowTask task_;
  FloatRows held_;
  FloatRows* unread_ = nullptr;  // the task's place for `held_`, if nothing but the next link reads that
};

// Sorts links into strands, each of which has a norm, a rotation and a store at most, in that order.
class HeadsMatcher {
 public:
  std::optional<HeadsTask> match(Links links, RowChoice choice) {
    task_.tokens = choice.tokens;
    const bool matches =
        choice.rows == nullptr && std::ranges::all_of(links, [&](const RowChain::Link& link) { return take(link); });
    if (!matches || task_.width > HeadsTask::kMaxWidth) return std::nullopt;
    // Other blocks read the same angles.
    for (const Strand& strand : task_.strands) {
      const auto overlays = [&](const Strand& other) { return other.result.data == strand.rope.angles.data; };
      if (strand.rope.pairs > 0 && std::ranges::any_of(task_.strands, overlays)) return std::nullopt;
    }
    return task_;
  }

 private:
  using Strand = HeadsTask::Strand;

  bool take(const RowChain::Link& link) {
    if (const auto norm = link.work.as<NormWork>()) {
      Strand* strand = strand_for(norm->input, norm->runs, norm->run_width);
      if (strand == nullptr || !is_plain(*norm) || strand->norm.weight != nullptr || strand->rope.pairs > 0)
        return false;
      strand->norm = *norm;
      return gives(*strand, norm->result, link);
    }
    if (const auto rope = link.work.as<RopeWork>()) {
      Strand* strand = strand_for(rope->input, rope->width / rope->head_width, rope->head_width);
      if (strand == nullptr || strand->rope.pairs > 0) return false;
      strand->rope = *rope;
      return gives(*strand, rope->result, link);
    }
    const auto store = link.work.as<StoreWork>();
    if (!store || task_.store.places != nullptr || store->track.values_in_keys) return false;
    task_.store = *store;
    return stores(store->keys, store->track.key_width, Strand::Stored::kAsKeys) &&
           stores(store->values, store->track.value_width, Strand::Stored::kAsValues);
  }

  // The strand whose result that is, or a new one. Null if there can be none.
  Strand* strand_for(FloatRows input, int heads, int width) {
    if (std::exchange(task_.width, width) != width && task_.strands[0].heads > 0) return nullptr;
    for (int index = 0; index < HeadsTask::kMaxStrands; ++index) {
      Strand& strand = task_.strands[index];
      if (strand.heads == 0) return &(strand = {.input = input, .heads = heads});
      if (strand.result.data != input.data) continue;
      // Two strands never write the same rows, and one writes only its last result.
      if (!read_once_[index] || strand.stored != Strand::Stored::kNot) return nullptr;
      strand.result = {};
      return &strand;
    }
    return nullptr;
  }

  bool gives(Strand& strand, FloatRows result, const RowChain::Link& link) {
    strand.result = result;
    read_once_[&strand - task_.strands] = link.read_once;
    return true;
  }

  bool stores(FloatRows rows, int width, Strand::Stored as) {
    Strand* strand = strand_for(rows, task_.store.track.heads, width);
    if (strand != nullptr) strand->stored = as;
    return strand != nullptr;
  }

  HeadsTask task_;
  bool read_once_[HeadsTask::kMaxStrands] = {};
};

}  // namespace

void RowChain::close(Arena& scratch) {
  if (links.empty()) return;
  if (const std::optional<WholeRowTask> whole = WholeRowMatcher(links).match(choice_)) return void(task_ = *whole);
  if (const std::optional<HeadsTask> heads = HeadsMatcher().match(links, choice_)) return void(task_ = *heads);
  std::vector<RowWork> all;
  for (const Link& link : links) all.push_back(link.work);
  task_ = RowsTask{choice_, scratch.hold(all), static_cast<int>(all.size())};
}

void RowChain::add_to(Launches& launches, int tokens) const {
  if (links.empty()) return;
  const Grid rows{tokens * choice_.rows_per_token};
  if (const auto* whole = std::get_if<WholeRowTask>(&task_)) {
    launches.add(WholeRowTask::kernel_name(whole->width), rows, WholeRowTask::kSharedBytes, *whole);
  } else if (const auto* heads = std::get_if<HeadsTask>(&task_)) {
    const int most = std::ranges::max(heads->strands, {}, &HeadsTask::Strand::heads).heads;
    launches.add(HeadsTask::kName, {tokens, divide_up(most, HeadsTask::kBlockHeads)}, HeadsTask::kSharedBytes, *heads);
  } else {
    launches.add(RowsTask::kName, rows, RowsTask::kSharedBytes, std::get<RowsTask>(task_));
  }
}

}  // namespace khipu::cuda
