#include "compute/cuda/program.h"
#include "compute/cuda/tasks/attention.h"

namespace khipu::cuda {

void compile(Program& program, const Select& op, const Site& site) {
  // One block merges a token's parts, so more would cost more than they gain.
  constexpr int kMaxParts = 16;
  const Track& track = program.track(op.track);
  SelectTask task{.op = op,
                  .track = program.track_view(op.track),
                  .first_row = track.first_row,
                  .tokens = program.tables().count(site.node->rows),
                  .places = program.tables().places(site.node->rows, track.table),
                  .heads = site.input_width(0) / track.key_width,
                  .lists = site.width / op.count,
                  .queries = site.inputs[0],
                  .weights = op.score == Select::Score::kWeighted ? site.inputs[1] : FloatRows{},
                  .candidates = site.inputs.back(),
                  .result = site.result,
                  .candidate_count = site.node->inputs.back().width};
  const int room = std::max(program.most_rows(site), kMaxParts) * task.lists;  // for so many parts
  task.ranks = program.temporary<uint64_t>(Temporary::kFirst, static_cast<size_t>(room) * task.room());
  task.sizes = program.temporary<int>(Temporary::kNumbers, room);
  program.add_job(site, [task, room](Launches& launches, StepSize size) {
    SelectTask own = task;
    own.parts = std::clamp(std::min(room, 2 * launches.gpu().processors) / (size.rows * task.lists), 1, int{kMaxParts});
    launches.add(SelectTask::kSearchName, {size.rows, task.lists, own.parts}, SelectTask::kSharedBytes, own);
    launches.add(SelectTask::kMergeName, {size.rows, task.lists}, SelectTask::kSharedBytes, own);
  });
}

}  // namespace khipu::cuda
