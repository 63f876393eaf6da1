#include "compute/cpu/attention.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "compute/cpu/head_row.h"
#include "compute/scalar_math.h"
#include "compute/token_reads.h"

namespace khipu::cpu {
namespace {

// Bounds the partial results that are kept when segments are tasks of their own.
constexpr int kPartialsPerThread = 64;

}  // namespace

Attention::Attention(Workers& workers, std::span<const Track> tracks) : workers_(workers) {
  size_t scratch_floats = 0;
  size_t gathered_bytes = 0;
  int widest_key = 0;
  int widest_value = 0;
  for (const Track& track : tracks) {
    scratch_floats = std::max(scratch_floats, attention_scratch_floats(track));
    if (track.gathered) gathered_bytes = std::max(gathered_bytes, kSegmentPages * gathered_track(track).page_bytes());
    widest_key = std::max(widest_key, track.key_width);
    widest_value = std::max(widest_value, track.value_width);
  }
  const size_t threads = workers.threads();
  const size_t parts = threads * kPartialsPerThread * kMaxTaskQueries;
  scratch_ = workers.allocate_rows(threads, scratch_floats);
  queries_ = workers.allocate_rows(threads * kMaxTaskQueries, widest_key);
  if (gathered_bytes > 0) gathered_ = workers.allocate_rows(threads, gathered_bytes / sizeof(float));
  parts_ = reinterpret_cast<SoftmaxPart*>(workers.allocate(parts * sizeof(SoftmaxPart)));
  sums_ = workers.allocate_rows(parts, widest_value);
}

void Attention::store(const Track& track, const Step& step, int token, Rows rows, int thread) const {
  const StepToken& stored = step.tokens[token];
  if (!track.is_stored_by(stored.row)) return;
  std::byte* page = step.pages_of(stored.sequence, track.table)[stored.row / kPageRows];
  const auto encode = workers_.kernels.rows.encode;
  auto* encoded = reinterpret_cast<std::byte*>(scratch_[thread]);
  for (int head = 0; head < track.heads; ++head) {
    const HeadRow place(track, head, stored.row);
    encode(track.key_type, rows.keys + head * track.key_width, track.key_width, encoded);
    place.put_key(encoded, page);
    if (track.values_in_keys) continue;
    encode(track.value_type, rows.values + head * track.value_width, track.value_width, page + place.value_offset());
  }
}

QueryRange Attention::rows_seen_by(const StepToken& token) const {
  const RowRange seen = rows_seen(*job_.op, *job_.track, *job_.step, token);
  return {.first = seen.first, .end = seen.end, .position = token.position};
}

GatheredRows Attention::gathered_for(int row, int head) const {
  const StepToken& token = token_of(row);
  const Gathering& gathering = job_.op->gathering.value();
  const Track& track = *job_.track;
  const int visible = track.rows_through(token.row);
  GatheredRows gathered{.step = job_.step, .sequence = token.sequence, .head = head};
  gathered.chosen = {&track, RowList::of_range(track.first_row, visible)};
  if (job_.list_length > 0) {
    const float* list = job_.lists[row] + head % lists_ * job_.list_length;
    gathered.chosen.rows = RowList::of_runs(list, job_.list_length, gathering.run, visible, gathering.tail);
  }
  if (const Track* recent = job_.recent_track) {
    const RowRange rows = recent_rows(*recent, *job_.step, token);
    gathered.recent = {recent, RowList::of_range(rows.first, rows.end)};
  }
  return gathered;
}

QueryRange Attention::range_of(int query, int head) const {
  const Attend& op = *job_.op;
  const int query_head = head * group_ + query % group_;
  QueryRange range = seen_[row_of(query) * lists_ + head % lists_];
  if (!op.alibi_slopes.empty()) range.slope = op.alibi_slopes[query_head];
  if (!op.distance_biases.empty())
    range.biases = &op.distance_biases[op.distance_biases.size() / job_.heads * query_head];
  return range;
}

void Attention::order_rows() {
  const int rows = static_cast<int>(job_.tokens.size());
  const bool gathers = job_.op->gathering.has_value();
  seen_.clear();
  runs_.clear();
  for (int row = 0; row < rows; ++row) {
    for (int list = 0; list < lists_; ++list) {
      seen_.push_back(gathers ? QueryRange{.end = gathered_for(row, list).size()} : rows_seen_by(token_of(row)));
    }
    if (row == 0 || gathers || token_of(row).sequence != token_of(row - 1).sequence) runs_.push_back({row, row});
    ++runs_.back().end;
  }
  const bool may_share = !gathers && !job_.op->uses_distances();
  const auto start_of = [&](const Run& run) { return whole_segments(run.first); };
  if (may_share) std::ranges::sort(runs_, std::less(), start_of);

  order_.clear();
  ends_.clear();
  for (auto run = runs_.begin(); run != runs_.end(); ++run) {
    for (int row = run->first; row < run->end; ++row) order_.push_back(row);
    if (may_share && run + 1 != runs_.end() && start_of(*run).starts_like(start_of(*(run + 1)))) continue;
    ends_.push_back(static_cast<int>(order_.size()) * group_);
  }
}

// Each block reads its rows again, so blocks are smaller than they can be only if threads would otherwise be idle.
void Attention::find_blocks() {
  for (int most_queries = kMaxTaskQueries; most_queries > 0; most_queries = largest_block() / 2) {
    blocks_.clear();
    for (int first = 0; const int end : ends_) add_blocks(std::exchange(first, end), end, most_queries);
    if (blocks_.back().end_task() >= workers_.pool.size()) return;
  }
}

void Attention::add_blocks(int first_query, int end_query, int most_queries) {
  for (int head = 0; head < job_.track->heads; ++head) {
    for (int query = first_query; query < end_query; query += most_queries) {
      const int count = std::min(most_queries, end_query - query);
      QueryRange seen = range_of(query, head);
      for (int last = query + count - 1; last > query; last -= group_) {
        const QueryRange range = range_of(last, head);
        seen = {std::min(seen.first, range.first), std::max(seen.end, range.end)};
      }
      const int first_segment = seen.first / kSegmentRows;
      const int end_segment = std::max(divide_up(seen.end, kSegmentRows), first_segment + 1);
      blocks_.push_back(
          {head, query, count, first_segment, end_segment, blocks_.empty() ? 0 : blocks_.back().end_task()});
    }
  }
}

int Attention::largest_block() const { return std::ranges::max(blocks_, {}, &Block::count).count; }

Attention::Partial Attention::partial(size_t index) const {
  return {&parts_[index * kMaxTaskQueries], {sums_[index * kMaxTaskQueries], sums_.stride}};
}

void Attention::attend(const Job& job) {
  job_ = job;
  group_ = job.heads / job.track->heads;
  lists_ = job.op->gathering ? job.op->gathering->lists : 1;
  order_rows();
  find_blocks();
  const int blocks = static_cast<int>(blocks_.size());
  if (blocks >= workers_.wanted_tasks() || blocks_.back().end_task() == blocks) return attend_by_block();
  attend_by_segment();
}

void Attention::attend_by_block() {
  workers_.pool.run(static_cast<int>(blocks_.size()), [&](int task, int thread) {
    const Block& block = blocks_[task];
    const Partial merged = partial(2 * thread);
    const Partial next = partial(2 * thread + 1);
    attend_segment(block, block.first_segment, merged, thread);
    for (int segment = block.first_segment + 1; segment < block.end_segment; ++segment) {
      attend_segment(block, segment, next, thread);
      for (int index = 0; index < block.count; ++index) merge(next.from(index), merged.from(index));
    }
    for (int index = 0; index < block.count; ++index) {
      write_result(block.first_query + index, block.head, merged.from(index));
    }
  });
}

// Each block keeps one partial result, which starts as that of its first segment. The others hold a wave of segments.
void Attention::attend_by_segment() {
  const int blocks = static_cast<int>(blocks_.size());
  const int tasks = blocks_.back().end_task();
  const int wave = kPartialsPerThread * workers_.pool.size() - blocks;
  const int most_queries = largest_block();
  for (int first = 0; first < tasks; first += wave) {
    const int end = std::min(first + wave, tasks);
    workers_.pool.run(end - first, [&](int offset, int thread) {
      const auto block = std::ranges::upper_bound(blocks_, first + offset, {}, &Block::first_task) - 1;
      const int later = first + offset - block->first_task;
      const Partial result = partial(later == 0 ? block - blocks_.begin() : blocks + offset);
      attend_segment(*block, block->first_segment + later, result, thread);
    });
    workers_.for_rows(blocks * most_queries, [&](int slot, int /*thread*/) {
      const Block& block = blocks_[slot / most_queries];
      const int index = slot % most_queries;
      if (index >= block.count) return;
      const Partial merged = partial(slot / most_queries).from(index);
      for (int task = std::max(block.first_task + 1, first); task < std::min(block.end_task(), end); ++task) {
        merge(partial(blocks + task - first).from(index), merged);
      }
      if (end == tasks) write_result(block.first_query + index, block.head, merged);
    });
  }
}

// Neighbours that have the segment in the same pages read it together.
void Attention::attend_segment(const Block& block, int segment, Partial result, int thread) const {
  const auto reads_along = [&](int query) {
    const int row = row_of(query);
    const int before = row_of(query - 1);
    return token_of(row).sequence == token_of(before).sequence ||
           whole_segments(row).shares(whole_segments(before), segment);
  };
  Block readers = block;
  for (int first = 0; first < block.count; first += readers.count) {
    readers.first_query = block.first_query + first;
    readers.count = 1;
    while (first + readers.count < block.count && reads_along(readers.first_query + readers.count)) ++readers.count;
    attend_pages(readers, segment, result.from(first), thread);
  }
}

void Attention::attend_pages(const Block& readers, int segment, Partial result, int thread) const {
  const Track& track = *job_.track;
  const FloatRows queries{queries_[thread * kMaxTaskQueries], queries_.stride};
  QueryRange ranges[kMaxTaskQueries];
  for (int index = 0; index < readers.count; ++index) {
    const int query = readers.first_query + index;
    ranges[index] = range_of(query, readers.head);
    const float* source = job_.queries[row_of(query)] + (readers.head * group_ + query % group_) * track.key_width;
    std::memcpy(queries[index], source, track.key_width * sizeof(float));
  }
  const Attend& op = *job_.op;
  const int row = row_of(readers.first_query);
  AttentionTask task{
      .track = &track,
      .pages = pages_of(row),
      .head_offset = track.page_offset + readers.head * track.head_bytes(),
      .first_page = std::max(segment * kSegmentPages, ranges[0].first / kPageRows),
      .end_page = std::min((segment + 1) * kSegmentPages, divide_up(ranges[readers.count - 1].end, kPageRows)),
      .scale = op.scale,
      .soft_cap = op.soft_cap,
      .positions = job_.op->uses_distances() ? job_.step->sequences[token_of(row).sequence].positions : nullptr,
      .bias_reach = static_cast<int>(op.distance_biases.size()) / job_.heads / 2,
      .count = readers.count,
      .queries = queries,
      .ranges = ranges,
      .parts = result.parts,
      .sums = result.sums,
      .scratch = scratch_[thread],
  };
  if (!op.gathering) return workers_.kernels.attend(task);

  // The segment's rows are copied into pages of this thread's own, and read as if they were all that there is.
  const Track copies = gathered_track(track);
  std::byte* pages[kSegmentPages];
  for (int page = 0; page < kSegmentPages; ++page) {
    pages[page] = reinterpret_cast<std::byte*>(gathered_[thread]) + page * copies.page_bytes();
  }
  const int count = std::min(ranges[0].end - segment * kSegmentRows, kSegmentRows);
  gathered_for(row, readers.head).copy(segment * kSegmentRows, count, copies, pages);
  std::fill_n(ranges, readers.count, QueryRange{.end = count});
  task.track = &copies;
  task.pages = pages;
  task.head_offset = 0;
  task.first_page = 0;
  task.end_page = divide_up(count, kPageRows);
  workers_.kernels.attend(task);
}

// A segment in which a query saw no row is there for the block's other queries, and must leave no trace on it.
void Attention::merge(Partial next, Partial merged) const {
  const RowKernels& rows = workers_.kernels.rows;
  const int width = job_.track->value_width;
  SoftmaxPart& into = *merged.parts;
  const SoftmaxPart& part = *next.parts;
  if (part.total == 0) return;
  if (into.total == 0) {
    into = part;
    std::memcpy(merged.sums[0], next.sums[0], width * sizeof(float));
  } else if (part.maximum > into.maximum) {
    const float factor = exponential(into.maximum - part.maximum);
    into = {part.maximum, into.total * factor + part.total};
    rows.scale(merged.sums[0], factor, merged.sums[0], width);
    rows.add(merged.sums[0], next.sums[0], merged.sums[0], width);
  } else {
    const float factor = exponential(part.maximum - into.maximum);
    into.total += part.total * factor;
    rows.add_scaled(next.sums[0], factor, merged.sums[0], width);
  }
}

void Attention::write_result(int query, int track_head, Partial merged) const {
  const int width = job_.track->value_width;
  const int head = track_head * group_ + query % group_;
  const SoftmaxPart& part = *merged.parts;
  const float sink = job_.op->sinks.empty() ? 0 : exponential(job_.op->sinks[head] - part.maximum);
  const float factor = part.total == 0 ? 0 : 1 / (part.total + sink);
  workers_.kernels.rows.scale(merged.sums[0], factor, job_.result[row_of(query)] + head * width, width);
}

}  // namespace khipu::cpu
