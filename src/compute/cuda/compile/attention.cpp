#include "compute/cuda/tasks/attention.h"

#include "base/error.h"
#include "compute/cuda/program.h"
#include "compute/token_reads.h"

namespace khipu::cuda {
namespace {

// Blocks of attention that a multiprocessor runs at once.
constexpr int kBlocksPerProcessor = 4;
constexpr int kDeepSlots = 4;
// Floats for the parts of a split softmax, for each multiprocessor: 32 MiB on an H100.
constexpr int kPartFloatsPerProcessor = 64 * 1024;

Sight sight_of(Program& program, const Attend& op, const StepToken& token) {
  StepTables& tables = program.tables();
  const Track& track = program.track(op.track);
  Sight sight{.pages = tables.pages(token.sequence, track.table),
              .positions = op.uses_distances() ? tables.positions(token.sequence) : nullptr,
              .position = token.position};
  const RowRange seen = op.gathering ? RowRange{track.first_row, track.rows_through(token.row)}
                                     : rows_seen(op, track, tables.step(), token);
  sight.first = seen.first;
  sight.end = seen.end;
  if (!op.gathering || !op.gathering->recent_track) return sight;
  const Track& recent = program.track(*op.gathering->recent_track);
  const RowRange window = recent_rows(recent, tables.step(), token);
  sight.recent_pages = tables.pages(token.sequence, recent.table);
  sight.recent_first = window.first;
  sight.recent_end = window.end;
  return sight;
}

// All that sight_of depends on, so that like layers share a table.
std::string sight_key(const Program& program, const Attend& op) {
  const auto of_track = [&](int index) {
    const Track& track = program.track(index);
    return fmt::format("{} {} {}", track.table, track.first_row, track.stride);
  };
  const std::string gathered = !op.gathering                ? "ranges"
                               : op.gathering->recent_track ? of_track(*op.gathering->recent_track)
                                                            : "lists";
  return fmt::format("sights {} {} {} {} {} {}", of_track(op.track), static_cast<int>(op.window.kind), op.window.size,
                     op.earlier_only, op.uses_distances(), gathered);
}

const int* most_rows_read(Program& program, const Attend& op, Rows rows) {
  return program.tables().add<int>(
      "most of " + sight_key(program, op) + StepTables::name_of(rows), 1, [&program, &op, rows](int* most) {
        *most = 0;
        for (int row = 0; row < program.tables().row_count(rows); ++row) {
          const Sight sight = sight_of(program, op, program.tables().token_of(rows, row));
          *most = std::max(*most, std::max(sight.end - sight.first, 0) + sight.recent_end - sight.recent_first);
        }
      });
}

// body(tile). A tile's queries are of one sequence, and if their rows are gathered, of one token.
template <class Body>
void for_tiles(const StepTables& tables, Rows rows, const AttentionTask& task, const Body& body) {
  for (int first = 0, end = 1; first < tables.row_count(rows); first = end++) {
    while (!task.gathers && end < tables.row_count(rows) &&
           tables.token_of(rows, end).sequence == tables.token_of(rows, first).sequence)
      ++end;
    for (int query = first * task.group(); query < end * task.group(); query += task.tile_queries) {
      body(QueryTile{query, std::min(task.tile_queries, end * task.group() - query)});
    }
  }
}

int most_tiles(const AttentionTask& task, StepSize size) {
  const int by_tokens = size.rows * divide_up(task.group(), task.tile_queries);
  return task.gathers ? by_tokens
                      : std::min(by_tokens, (size.rows * task.group() - 1) / task.tile_queries + size.sequences);
}

// It depends on the track and the card, and never on the step.
bool choose_tiles(AttentionTask& task, const GpuProperties& gpu) {
  const TrackView& track = task.track;
  if (track.key_type == TensorType::kF32 || track.value_type == TensorType::kF32) return false;
  if (track.key_width % 8 != 0 || track.value_width % 8 != 0) return false;
  for (task.slab = track.value_width <= 64    ? 64
                   : track.value_width <= 128 ? 128
                                              : 256;
       task.slab >= 64; task.slab /= 2) {
    for (task.tile_queries = 64; task.tile_queries >= 16; task.tile_queries /= 2) {
      if (task.shared_bytes() <= gpu.shared_bytes) return true;
    }
  }
  return false;
}

void add_in_tiles(Program& program, const Attend& op, const Site& site, AttentionTask task) {
  StepTables& tables = program.tables();
  const Rows rows = site.node->rows;
  const int tokens = program.most_rows(site), width = task.track.value_width;
  const std::string key =
      fmt::format("tiles {} {} {}{}", task.group(), task.tile_queries, task.gathers, StepTables::name_of(rows));
  task.tiles = tables.add<QueryTile>(key, most_tiles(task, {tokens, tokens}), [&tables, rows, task](QueryTile* next) {
    for_tiles(tables, rows, task, [&](QueryTile tile) { *next++ = tile; });
  });
  task.tile_count = tables.add<int>("count of " + key, 1, [&tables, rows, task](int* count) {
    *count = 0;
    for_tiles(tables, rows, task, [&](QueryTile /*tile*/) { ++*count; });
  });
  task.most_rows = most_rows_read(program, op, rows);
  task.room = std::max(tokens * task.heads, kPartFloatsPerProcessor / std::max(width, 128) * program.gpu().processors);
  task.parts = program.temporary<SoftmaxPart>(Temporary::kNumbers, task.room);
  task.sums = program.temporary<float>(Temporary::kFirst, static_cast<size_t>(task.room) * width);
  static constexpr RoundedRows kNotRounded;
  const RoundedRows* rounded = site.width % kStepColumns == 0 ? &program.offer_rounding(site) : &kNotRounded;
  program.add_job(site, [task, rounded](Launches& launches, StepSize size) {
    AttentionTask own = task;
    own.rounded = *rounded;
    Grid grid{most_tiles(task, size), task.track.heads * task.slabs()};
    grid.z = own.splits = std::max(kBlocksPerProcessor * launches.gpu().processors / (grid.x * grid.y), 1);
    // With a token for each sequence there is little to compute, and only a deeper ring hides the reading.
    own.slots = size.rows <= size.sequences ? kDeepSlots : 2;
    while (own.slots > 2 && own.shared_bytes() > launches.gpu().shared_bytes / 2) --own.slots;
    launches.add(AttentionTask::tiled_name(task.slab), grid, own.shared_bytes(), own);
    launches.add(AttentionTask::kMergeName,
                 {size.rows, divide_up(task.heads * task.track.value_width, AttentionTask::kMergeColumns)}, 0, own);
  });
}

}  // namespace

void compile(Program& program, const Store& op, const Site& site) {
  program.add_row_work(site, StoreWork{program.track_view(op.track),
                                       program.tables().places(site.node->rows, program.track(op.track).table),
                                       site.inputs.front(), site.inputs.back()});
}

void compile(Program& program, const Attend& op, const Site& site) {
  const auto fill = [&](const StepToken& token, Sight* sight) { *sight = sight_of(program, op, token); };
  AttentionTask task{.track = program.track_view(op.track),
                     .tokens = program.tables().count(site.node->rows),
                     .sights = program.tables().add_for_tokens<Sight>(sight_key(program, op), site.node->rows, 1, fill),
                     .heads = site.width / program.track(op.track).value_width,
                     .queries = site.inputs[0],
                     .result = site.result,
                     .scale = op.scale,
                     .soft_cap = op.soft_cap,
                     .slopes = program.scratch().hold(op.alibi_slopes),
                     .sinks = program.scratch().hold(op.sinks),
                     .biases = program.scratch().hold(op.distance_biases)};
  task.bias_reach = static_cast<int>(op.distance_biases.size()) / task.heads / 2;
  if (op.gathering) {
    task.gathers = true;
    task.tail = op.gathering->tail;
    task.run = op.gathering->run;
    task.list_count = op.gathering->lists;
    if (op.gathering->recent_track) task.recent = program.track_view(*op.gathering->recent_track);
    if (site.inputs.size() > 1) task.lists = site.inputs[1], task.list_length = site.input_width(1) / task.list_count;
  }
  if (choose_tiles(task, program.gpu())) return add_in_tiles(program, op, site, task);
  program.add_job(site, [task](Launches& launches, StepSize size) {
    launches.add(AttentionTask::kPlainName, {size.rows, task.heads, divide_up(task.track.value_width, 32)},
                 AttentionTask::kPlainSharedBytes, task);
  });
}

}  // namespace khipu::cuda
