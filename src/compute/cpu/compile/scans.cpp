#include "compute/cpu/tasks/scans.h"

#include "compute/cpu/program.h"

namespace khipu::cpu {
namespace {

// Long enough for the CPU to prefetch along a row, and short enough that the weights and recent rows stay in L1.
constexpr int kConvolvedChannels = 512;
// The results of so many tokens are still in the cache when they are activated.
constexpr int kConvolvedTokens = 32;

FloatRows part_of(FloatRows rows, int first_row, int first_column) {
  return {rows[first_row] + first_column, rows.stride};
}

// body(sequence, strip) for each pair, shared among the threads. A thread's strips follow one another in memory.
template <class Body>
void for_strips(Program& program, std::span<const Stretch> sequences, int strips, const Body& body) {
  const int all = static_cast<int>(sequences.size()) * strips;
  // Not over `strips`, or one long prompt among single tokens could fall to one thread.
  const int per_task = divide_up(strips, program.workers().wanted_tasks());
  program.workers().pool.run(divide_up(all, per_task), [&](int task, int /*thread*/) {
    for (int index = task * per_task; index < std::min(all, (task + 1) * per_task); ++index) {
      if (sequences[index / strips].tokens > 0) body(sequences[index / strips], index % strips);
    }
  });
}

// A scan's parameters for each channel, strip after strip, as ScanTask wants them.
struct StripParameters {
  explicit StripParameters(const SelectiveScan& op) : decays_per_head(op.decay.size() / op.heads) {
    for (int strip = 0; strip < op.groups * op.group_strips(); ++strip) {
      for (int lane = 0; lane < kStripChannels; ++lane) {
        const int channel = std::min(strip % op.group_strips() * kStripChannels + lane, op.group_channels() - 1);
        heads.push_back((strip / op.group_strips() * op.group_channels() + channel) / op.head_width);
        skip.push_back(op.skip[heads.back()]);
      }
      for (size_t index = 0; index < decays_per_head; ++index) {
        for (const int head : std::span(heads).last(kStripChannels)) {
          decay.push_back(op.decay[head * decays_per_head + index]);
        }
      }
    }
  }

  size_t decays_per_head;
  std::vector<int> heads;
  std::vector<float> skip;
  std::vector<float> decay;
};

}  // namespace

void compile(Program& program, const Convolve& op, const Site& site) {
  program.add_recurrence(
      site, op.state, op.state_floats(), [&](const Site& buffers, std::span<const Stretch> sequences) {
        const int channels = program.workers().piece_width(static_cast<int>(sequences.size()), site.width,
                                                           kConvolvedChannels, kStripChannels);
        for_strips(program, sequences, divide_up(site.width, channels), [&](const Stretch& sequence, int strip) {
          const int first = strip * channels;
          for (int done = 0; done < sequence.tokens; done += kConvolvedTokens) {
            const ConvolveTask task{.taps = op.taps,
                                    .channels = std::min(channels, site.width - first),
                                    .tokens = std::min(kConvolvedTokens, sequence.tokens - done),
                                    .stride = static_cast<size_t>(site.width),
                                    .weights = &op.weights[first],
                                    .bias = op.bias.empty() ? nullptr : &op.bias[first],
                                    .history = op.taps == 1 ? nullptr : sequence.state + first,
                                    .input = part_of(buffers.inputs[0], sequence.first_token + done, first),
                                    .result = part_of(buffers.result, sequence.first_token + done, first)};
            program.workers().kernels.convolve(task);
            for (int token = 0; op.activation && token < task.tokens; ++token) {
              program.row_kernels().activate(*op.activation, task.result[token], nullptr, task.result[token],
                                             task.channels);
            }
          }
        });
      });
}

void compile(Program& program, const SelectiveScan& op, const Site& site) {
  const auto advance = [&, parameters = StripParameters(op)](const Site& buffers, std::span<const Stretch> sequences) {
    for_strips(program, sequences, op.groups * op.group_strips(), [&](const Stretch& sequence, int strip) {
      const int group = strip / op.group_strips();
      const int in_group = strip % op.group_strips() * kStripChannels;
      const int first = group * op.group_channels() + in_group;
      const size_t lane = static_cast<size_t>(strip) * kStripChannels;
      const int token = sequence.first_token;
      program.workers().kernels.scan({.channels = std::min(kStripChannels, op.group_channels() - in_group),
                                      .tokens = sequence.tokens,
                                      .state_width = op.state_width,
                                      .decay_by_state = parameters.decays_per_head > 1,
                                      .decay = &parameters.decay[lane * parameters.decays_per_head],
                                      .skip = &parameters.skip[lane],
                                      .heads = &parameters.heads[lane],
                                      .state = sequence.state + strip * op.strip_floats(),
                                      .steps = part_of(buffers.inputs[1], token, 0),
                                      .input = part_of(buffers.inputs[0], token, first),
                                      .writes = part_of(buffers.inputs[2], token, group * op.state_width),
                                      .reads = part_of(buffers.inputs[3], token, group * op.state_width),
                                      .result = part_of(buffers.result, token, first)});
    });
  };
  program.add_recurrence(site, op.state, op.state_floats(), advance);
}

}  // namespace khipu::cpu
