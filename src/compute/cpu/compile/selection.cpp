// Keys are scored a tile at a time by the product kernel, so no buffer grows with the context.
#include "compute/ops/selection.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "compute/cpu/best_blocks.h"
#include "compute/cpu/head_row.h"
#include "compute/cpu/program.h"

namespace khipu::cpu {
namespace {

// With few tokens, each one's keys are cut into parts for the threads, of at least so many.
constexpr int kLeastPartRows = 512;
constexpr int kPartsPerThread = 2;

class Selector {
 public:
  Selector(Program& program, const Select& op, const Site& site)
      : program_(program),
        op_(op),
        site_(site),
        track_(program.track(op.track)),
        heads_(site.input_width(0) / track_.key_width),
        lists_(site.width / op.count),
        most_parts_(kPartsPerThread * program.workers().threads()),
        keys_(program.temporary(0, program.workers().threads(), kMaxTaskRows * track_.key_bytes() / sizeof(float))),
        products_(program.temporary(1, program.workers().threads(), size_t{kMaxTaskRows} * (heads_ + 1) + lists_)),
        ranks_(program.temporary(2, static_cast<size_t>(most_parts_) * lists_, 2 * BestBlocks::room_for(op.count))),
        best_(static_cast<size_t>(most_parts_) * lists_) {}

  void run() {
    const auto rows = static_cast<int>(program_.tokens_of(site_).size());
    int most_candidates = 0;
    for (int row = 0; row < rows; ++row) most_candidates = std::max(most_candidates, candidates_of(row).size());
    const int parts = std::min(most_parts_ / std::max(rows, 1), most_candidates / kLeastPartRows);
    ThreadPool& pool = program_.workers().pool;
    if (parts < 2) {
      return pool.run(rows, [&](int row, int thread) {
        search(row, 0, 1, thread, thread);
        write(row, thread, 1);
      });
    }
    pool.run(rows * parts, [&](int task, int thread) { search(task / parts, task % parts, parts, task, thread); });
    pool.run(rows, [&](int row, int /*thread*/) { write(row, row * parts, parts); });
  }

 private:
  RowList candidates_of(int row) const {
    const int visible = track_.rows_through(program_.token_of(site_, row).row);
    if (op_.candidate_run == 0) return RowList::of_range(track_.first_row, visible);
    return RowList::of_runs(site_.inputs.back()[row], site_.node->inputs.back().width, op_.candidate_run, visible,
                            /*tail=*/false);
  }

  // Gives scores of [list][candidate], for up to kMaxTaskRows candidates.
  FloatRows score(int row, const RowList& candidates, int first, int count, int thread) const {
    const Kernels& kernels = program_.workers().kernels;
    std::byte* const* pages = program_.step().pages_of(program_.token_of(site_, row).sequence, track_.table);
    auto* keys = reinterpret_cast<std::byte*>(keys_[thread]);
    const size_t key_bytes = track_.key_bytes();
    for (int index = 0; index < count; ++index) {
      const int token = track_.token_of(candidates[first + index]);
      std::memcpy(keys + index * key_bytes, pages[token / kPageRows] + HeadRow(track_, 0, token).key_offset(),
                  key_bytes);
    }
    const FloatRows products{products_[thread], kMaxTaskRows};
    kernels.multiply({.weights = {track_.key_type, keys, count, track_.key_width},
                      .tokens = heads_,
                      .input = {site_.inputs[0][row], static_cast<size_t>(track_.key_width)},
                      .sums = products.data});
    if (op_.score == Select::Score::kByHead) return products;
    const FloatRows sums{products[heads_], kMaxTaskRows};
    std::fill_n(sums.data, count, 0.0F);
    for (int head = 0; head < heads_; ++head) {
      const float weight = op_.score == Select::Score::kWeighted ? site_.inputs[1][row][head] : 1;
      kernels.rows.activate(Activation::kRelu, products[head], nullptr, products[head], count);
      kernels.rows.add_scaled(products[head], weight, sums.data, count);
    }
    return sums;
  }

  // Finds the best of one part of a token's blocks, and leaves them in `place`.
  void search(int row, int part, int parts, int place, int thread) {
    const RowList candidates = candidates_of(row);
    const int blocks = divide_up(candidates.size(), op_.block);
    const auto start_of = [&](int64_t index) {
      return static_cast<int>(std::min<int64_t>(blocks * index / parts * op_.block, candidates.size()));
    };
    BestBlocks* best = &best_[static_cast<size_t>(place) * lists_];
    for (int list = 0; list < lists_; ++list) {
      best[list] = {op_.count, reinterpret_cast<uint64_t*>(ranks_[place * lists_ + list])};
    }
    const int end = start_of(part + 1);
    if (blocks <= op_.count) {
      for (int index = start_of(part); index < end; index += op_.block) {
        for (int list = 0; list < lists_; ++list) best[list].offer(0, candidates[index] / op_.block);
      }
      return;
    }
    float* maxima = products_[thread] + (heads_ + 1) * kMaxTaskRows;  // of each list's unfinished block
    for (int first = start_of(part); first < end; first += kMaxTaskRows) {
      const int count = std::min(kMaxTaskRows, end - first);
      const FloatRows scores = score(row, candidates, first, count, thread);
      for (int list = 0; list < lists_; ++list) {
        for (int index = first, within = first % op_.block; index < first + count; ++index) {
          const float found = scores[list][index - first];
          maxima[list] = within == 0 ? found : std::max(maxima[list], found);
          if (++within < op_.block && index + 1 < end) continue;
          within = 0;
          const bool forced = index / op_.block >= blocks - op_.newest;
          best[list].offer(forced ? INFINITY : maxima[list], candidates[index] / op_.block);
        }
      }
    }
  }

  void write(int row, int first_place, int places) {
    for (int list = 0; list < lists_; ++list) {
      BestBlocks& best = best_[first_place * lists_ + list];
      for (int later = 1; later < places; ++later) best.merge(best_[(first_place + later) * lists_ + list]);
      best.write(site_.result[row] + list * op_.count);
    }
  }

  Program& program_;
  const Select& op_;
  const Site& site_;
  const Track& track_;
  int heads_;
  int lists_;
  int most_parts_;
  const FloatRows& keys_;      // a tile for each thread
  const FloatRows& products_;  // for each thread: [head][key], their sums, and each list's maximum
  const FloatRows& ranks_;     // for each of `best_`
  std::vector<BestBlocks> best_;
};

}  // namespace

void compile(Program& program, const Select& op, const Site& site) {
  program.add_job(site, [selector = Selector(program, op, site)]() mutable { selector.run(); });
}

}  // namespace khipu::cpu
