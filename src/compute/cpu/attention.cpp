#include "compute/cpu/attention.h"

#include <cstring>

#include "compute/cpu/twins/twins.h"

namespace khipu::cpu {
namespace {

constexpr int kSegmentRows = kSegmentPages * kPageRows;
// Bounds the partial results that are kept when segments are tasks of their own.
constexpr int kPartialsPerThread = 64;

}  // namespace

Attention::Attention(Workers& workers, std::span<const Track> tracks) : workers_(workers) {
  size_t scratch_floats = 0;
  int widest_key = 0;
  int widest_value = 0;
  for (const Track& track : tracks) {
    scratch_floats = std::max(scratch_floats, attention_scratch_floats(track));
    widest_key = std::max(widest_key, track.key_width);
    widest_value = std::max(widest_value, track.value_width);
  }
  const size_t threads = workers.pool.size();
  scratch_ = FloatBuffer(threads, scratch_floats);
  queries_ = FloatBuffer(threads * kMaxTaskQueries, widest_key);
  parts_.resize(threads * kPartialsPerThread * kMaxTaskQueries);
  sums_ = FloatBuffer(parts_.size(), widest_value);
}

void Attention::store(const PlacedTrack& placed, const Step& step, int token, Rows rows, int thread) const {
  const Track& track = placed.track;
  const StepToken& stored = step.tokens[token];
  const int row = stored.row % kPageRows;
  const int lane = row % kTileRows;
  const size_t key_bytes = row_bytes(track.key_type, track.key_width);
  const size_t value_offset = track.head_key_bytes() + row * row_bytes(track.value_type, track.value_width);
  const auto encode = workers_.kernels.rows.encode;
  auto* encoded = reinterpret_cast<std::byte*>(scratch_[thread]);
  std::byte* head = step.pages[stored.first_page + stored.row / kPageRows] + placed.offset;
  for (int index = 0; index < track.heads; ++index, head += track.head_bytes()) {
    const float* key = rows.keys + index * track.key_width;
    if (traits(track.key_type).quantised()) {
      encode(track.key_type, key, track.key_width, head + row * key_bytes);
    } else {
      encode(track.key_type, key, track.key_width, encoded);
      put_tile_row(track.key_type, track.key_width, encoded, lane, head + (row - lane) * key_bytes);
    }
    encode(track.value_type, rows.values + index * track.value_width, track.value_width, head + value_offset);
  }
}

QueryRange Attention::range_of(int query, int head) const {
  const Attend& op = *job_.op;
  const int row = job_.step->tokens[job_.tokens[query / group_]].row;
  return {.first = op.window == 0 ? 0 : std::max(row + 1 - op.window, 0),
          .end = row + 1,
          .own_row = row,
          .slope = op.alibi_slopes.empty() ? 0 : op.alibi_slopes[head * group_ + query % group_]};
}

void Attention::find_blocks() {
  blocks_.clear();
  const int rows = static_cast<int>(job_.tokens.size());
  const auto sequence_of = [&](int row) { return job_.step->tokens[job_.tokens[row]].first_page; };
  int tasks = 0;
  for (int first = 0, end = 0; first < rows; first = end) {
    while (end < rows && sequence_of(end) == sequence_of(first)) ++end;
    for (int head = 0; head < job_.placed->track.heads; ++head) {
      for (int query = first * group_; query < end * group_; query += kMaxTaskQueries) {
        const int count = std::min(kMaxTaskQueries, end * group_ - query);
        const int first_segment = range_of(query, head).first / kSegmentRows;
        const int end_segment = divide_up(range_of(query + count - 1, head).end, kSegmentRows);
        blocks_.push_back({head, query, count, first_segment, end_segment, tasks});
        tasks += end_segment - first_segment;
      }
    }
  }
}

Attention::Partial Attention::partial(size_t index) {
  return {&parts_[index * kMaxTaskQueries], {sums_[index * kMaxTaskQueries], sums_.rows().stride}};
}

void Attention::attend(const Job& job) {
  job_ = job;
  group_ = job.heads / job.placed->track.heads;
  find_blocks();
  const int blocks = static_cast<int>(blocks_.size());
  const int segments = blocks_.back().first_task + blocks_.back().end_segment - blocks_.back().first_segment;
  if (blocks >= workers_.wanted_tasks() || segments == blocks || segments > kPartialsPerThread * workers_.pool.size()) {
    return workers_.pool.run(blocks, [&](int task, int thread) {
      const Block& block = blocks_[task];
      const Partial merged = partial(2 * thread);
      const Partial next = partial(2 * thread + 1);
      attend_segment(block, block.first_segment, merged, thread);
      for (int segment = block.first_segment + 1; segment < block.end_segment; ++segment) {
        attend_segment(block, segment, next, thread);
        merge(block, next, merged);
      }
      write_result(block, merged);
    });
  }
  workers_.pool.run(segments, [&](int task, int thread) {
    const Block& block = *(std::ranges::upper_bound(blocks_, task, {}, &Block::first_task) - 1);
    attend_segment(block, block.first_segment + task - block.first_task, partial(task), thread);
  });
  workers_.pool.run(blocks, [&](int task, int /*thread*/) {
    const Block& block = blocks_[task];
    for (int later = 1; later < block.end_segment - block.first_segment; ++later) {
      merge(block, partial(block.first_task + later), partial(block.first_task));
    }
    write_result(block, partial(block.first_task));
  });
}

void Attention::attend_segment(const Block& block, int segment, Partial result, int thread) const {
  const Track& track = job_.placed->track;
  const FloatRows queries{queries_[thread * kMaxTaskQueries], queries_.rows().stride};
  QueryRange ranges[kMaxTaskQueries];
  for (int index = 0; index < block.count; ++index) {
    const int query = block.first_query + index;
    ranges[index] = range_of(query, block.head);
    const float* source = job_.queries[query / group_] + (block.head * group_ + query % group_) * track.key_width;
    std::memcpy(queries[index], source, track.key_width * sizeof(float));
  }
  const Step& step = *job_.step;
  workers_.kernels.attend({
      .track = &track,
      .pages = step.pages.data() + step.tokens[job_.tokens[block.first_query / group_]].first_page,
      .head_offset = job_.placed->offset + block.head * track.head_bytes(),
      .first_page = std::max(segment * kSegmentPages, ranges[0].first / kPageRows),
      .end_page = std::min((segment + 1) * kSegmentPages, divide_up(ranges[block.count - 1].end, kPageRows)),
      .scale = job_.op->scale,
      .count = block.count,
      .queries = queries,
      .ranges = ranges,
      .parts = result.parts,
      .sums = result.sums,
      .scratch = scratch_[thread],
  });
}

// A segment in which a query saw no row is there for the block's other queries, and must leave no trace on it.
void Attention::merge(const Block& block, Partial next, Partial merged) const {
  const RowKernels& rows = workers_.kernels.rows;
  const int width = job_.placed->track.value_width;
  for (int query = 0; query < block.count; ++query) {
    SoftmaxPart& into = merged.parts[query];
    const SoftmaxPart& part = next.parts[query];
    if (part.total == 0) continue;
    if (into.total == 0) {
      into = part;
      std::memcpy(merged.sums[query], next.sums[query], width * sizeof(float));
      continue;
    }
    if (part.maximum > into.maximum) {
      const float factor = twins::exponential(into.maximum - part.maximum);
      into = {part.maximum, into.total * factor + part.total};
      rows.scale(merged.sums[query], factor, merged.sums[query], width);
      rows.add(merged.sums[query], next.sums[query], merged.sums[query], width);
    } else {
      const float factor = twins::exponential(part.maximum - into.maximum);
      into.total += part.total * factor;
      rows.add_scaled(next.sums[query], factor, merged.sums[query], width);
    }
  }
}

void Attention::write_result(const Block& block, Partial merged) const {
  const int width = job_.placed->track.value_width;
  for (int index = 0; index < block.count; ++index) {
    const int query = block.first_query + index;
    float* result = job_.result[query / group_] + (block.head * group_ + query % group_) * width;
    workers_.kernels.rows.scale(merged.sums[index], 1 / merged.parts[index].total, result, width);
  }
}

}  // namespace khipu::cpu
