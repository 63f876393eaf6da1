// Products on the tensor cores. Weights are decoded into fragments as they are needed. Both kernels make the same MMAs
// for a token, and add the same segments in the same order, so its bits do not depend on which of them it meets.
#include "compute/cuda/kernels/batches.h"
#include "compute/cuda/kernels/runs.h"
#include "compute/cuda/kernels/table.h"

namespace khipu::cuda {
namespace {

using Kind = ProductTask::Kind;

// Stands for the types that are not popular.
constexpr TensorType kAnyType = TensorType::kF32;

template <TensorType Type>
struct Decoder {
  static constexpr int kSteps = Chunks::of(traits(Type)).steps, kRowBytes = Chunks::of(traits(Type)).row_bytes;

  KHIPU_DEVICE static Chunks chunks(const ProductTask& task) {
    return Type == kAnyType ? task.chunks : Chunks{kSteps, kRowBytes};
  }

  KHIPU_DEVICE static auto read(const ProductTask& task, const std::byte* row, int run) {
    if constexpr (Type == kAnyType) {
      return QuantHalves(AllTypes::read(task.type, row, run, task.codebook));
    } else if constexpr (is_float(Type)) {
      return FloatHalves<Type>{reinterpret_cast<const FourWords*>(row) + 4 * run};
    } else {
      return QuantHalves(read_run<Type>(row, run, nullptr));
    }
  }
};

// A warp's sums, for some tiles of rows by some tiles of tokens.
template <int RowTiles, int TokenTiles>
struct WarpSums {
  MmaSums tiles[RowTiles][TokenTiles] = {};

  // An MMA may take its 16 columns in any order. So a lane gives values of its own run, four at a time, and the tokens
  // lie to match. `chunk` has the tiles' chunks end to end, and tokens(tile, octet) gives the lane's eight halves.
  template <TensorType Type, class Tokens>
  KHIPU_DEVICE void add_step(const ProductTask& task, const std::byte* chunk, int step_in_chunk, const Tokens& tokens) {
    decltype(Decoder<Type>::read(task, chunk, 0)) runs[2 * RowTiles];
#pragma unroll
    for (int eighth = 0; eighth < 2 * RowTiles; ++eighth) {
      const std::byte* row = chunk + (8 * eighth + lane_index() / 4) * Decoder<Type>::chunks(task).row_bytes;
      runs[eighth] = Decoder<Type>::read(task, row, 4 * step_in_chunk + lane_index() % 4);
    }
#pragma unroll
    for (int octet = 0; octet < 4; ++octet) {
      FourWords fragments[RowTiles][2];
#pragma unroll
      for (int tile = 0; tile < RowTiles; ++tile) {
        const FourWords upper = runs[2 * tile].octet(octet), lower = runs[2 * tile + 1].octet(octet);
        fragments[tile][0] = {{upper.words[0], lower.words[0], upper.words[1], lower.words[1]}};
        fragments[tile][1] = {{upper.words[2], lower.words[2], upper.words[3], lower.words[3]}};
      }
#pragma unroll
      for (int token_tile = 0; token_tile < TokenTiles; ++token_tile) {
        const FourWords halves = tokens(token_tile, octet);
#pragma unroll
        for (int index = 0; index < 2 * RowTiles; ++index) {
          const int half = index / RowTiles, tile = index % RowTiles;
          multiply_matrices(fragments[tile][half], halves.words[2 * half], halves.words[2 * half + 1],
                            tiles[tile][token_tile]);
        }
      }
    }
  }
};

template <int Threads>
KHIPU_DEVICE void start_copy(std::byte* shared, const std::byte* global, int bytes) {
#pragma unroll
  for (int start = 0; start < bytes; start += 16 * Threads) {
    const int at = start + 16 * (thread_index() % Threads);
    if (at < bytes) start_copy_of_16(shared + at, global + at);
  }
}

// The first chunk of the tile that starts at `row`.
KHIPU_DEVICE const std::byte* tile_at(const ProductTask& task, Chunks chunks, const MatrixView& matrix, int row) {
  return matrix.data + size_t{1} * (row / kTileRows) * (task.steps() / chunks.steps) * chunks.tile_bytes();
}

// Value `index` of a lane's fragment, in the tile at `row` and at the batch's `token`.
KHIPU_DEVICE void write_sum(const ProductEnds& ends, const BlockShare& share, int row, int token, int index,
                            float sum) {
  row += lane_index() / 4 + index / 2 * 8;
  token += lane_index() % 4 * 2 + index % 2;
  if (row >= share.matrix.rows || token >= share.batch.count) return;
  sum *= ends.rounded.factors[share.batch.first + token];
  ends.result[share.batch.first + token][row] = share.matrix.bias == nullptr ? sum : sum + share.matrix.bias[row];
}

// For a few tokens, where reading the weights is all that counts. A block takes one tile, and each warp streams a
// segment of it through two slots of its own. Tokens come straight from the cache.
template <TensorType Type, Kind Size>
struct BySegments {
  using Task = ProductTask;
  static constexpr int kThreads = kMaxSegments * kWarpLanes;
  static constexpr int kLeastBlocks = Type == kAnyType ? 1 : 0;
  static constexpr int kTokenTiles = Task::batch_tokens(Size) / kTileTokens;

  KHIPU_DEVICE static void run(const Task& task) {
    const BlockShare share = find_share<Size>(task);
    if (share.batch.count == 0) return;
    const ProductEnds ends = task.ends[block_index().z];
    const auto memory_of = [&](int segment) { return shared_memory() + segment * task.segment_bytes(Size); };
    const int segments = divide_up(task.steps(), task.segment_steps());
    if (warp_index() < segments) sum_segment(task, share, ends, memory_of(warp_index()));
    sync_block();
    for (int value = warp_index(); value < 4 * kTokenTiles; value += kMaxSegments) {
      float total = 0;
      for (int segment = 0; segment < segments; ++segment) {
        total += reinterpret_cast<const float*>(memory_of(segment))[value * kWarpLanes + lane_index()];
      }
      write_sum(ends, share, share.first_row, value / 4 * kTileTokens, value % 4, total);
    }
  }

  KHIPU_DEVICE static void sum_segment(const Task& task, const BlockShare& share, const ProductEnds& ends,
                                       std::byte* own) {
    const Chunks chunks = Decoder<Type>::chunks(task);
    const int first = warp_index() * task.segment_steps() / chunks.steps;
    const int end = std::min((warp_index() + 1) * task.segment_steps(), task.steps()) / chunks.steps;
    const std::byte* tile = tile_at(task, chunks, share.matrix, share.first_row);
    const auto slot = [&](int chunk) { return own + (chunk & 1) * chunks.tile_bytes(); };
    const auto fetch = [&](int chunk) {
      if (chunk < end) start_copy<kWarpLanes>(slot(chunk), tile + chunk * chunks.tile_bytes(), chunks.tile_bytes());
      end_group_of_copies();
    };
    const size_t tile_bytes = size_t{kStepTokenBytes} * task.steps();
    const std::byte* tokens = ends.rounded.halves + share.batch.first / kTileTokens * tile_bytes + 16 * lane_index();
    WarpSums<1, kTokenTiles> sums;
    fetch(first);
    fetch(first + 1);
    for (int chunk = first; chunk < end; ++chunk) {
      wait_for_copies<1>();
      sync_warp();
      for (int step = 0; step < chunks.steps; ++step) {
        const std::byte* of_step = tokens + (chunk * chunks.steps + step) * kStepTokenBytes;
        sums.template add_step<Type>(task, slot(chunk), step, [&](int token_tile, int octet) {
          if (token_tile * kTileTokens + lane_index() / 4 >= share.batch.count) return FourWords{};
          return reinterpret_cast<const FourWords*>(of_step + token_tile * tile_bytes)[octet * kWarpLanes];
        });
      }
      sync_warp();
      fetch(chunk + 2);
    }
#pragma unroll
    for (int value = 0; value < 4 * kTokenTiles; ++value) {
      reinterpret_cast<float*>(own)[value * kWarpLanes + lane_index()] = sums.tiles[0][value / 4].values[value % 4];
    }
  }
};

// For many tokens. The block's warps share a step of tokens in shared memory, and each has two tiles of rows.
template <TensorType Type>
struct Tiled {
  using Task = ProductTask;
  static constexpr int kRowTiles = 2, kWarpRows = kRowTiles * kTileRows;
  static constexpr int kThreads = Task::block_rows(Kind::kTiled) / kWarpRows * kWarpLanes;
  static constexpr int kTokenTiles = Task::batch_tokens(Kind::kTiled) / kTileTokens;
  static constexpr int kValues = kRowTiles * kTokenTiles * 4;
  using Sums = WarpSums<kRowTiles, kTokenTiles>;

  KHIPU_DEVICE static float& value_of(Sums& sums, int value) {
    return sums.tiles[value / 4 / kTokenTiles][value / 4 % kTokenTiles].values[value % 4];
  }
  KHIPU_DEVICE static std::byte* token_slot(int step) {
    return shared_memory() + (step & 1) * kTokenTiles * kStepTokenBytes;
  }
  KHIPU_DEVICE static std::byte* weight_slot(Chunks chunks, int step) {
    const int slot = 2 * warp_index() + (step / chunks.steps & 1);
    return shared_memory() + 2 * kTokenTiles * kStepTokenBytes + slot * kRowTiles * chunks.tile_bytes();
  }

  // Tiles that do not exist are not fetched. Whatever lies in their place reaches only sums that are not written.
  KHIPU_DEVICE static void fetch(const Task& task, const BlockShare& share, const std::byte* tokens, int step) {
    const Chunks chunks = Decoder<Type>::chunks(task);
#pragma unroll 1
    for (int tile = 0; tile * kTileTokens < share.batch.count; ++tile) {
      start_copy<kThreads>(token_slot(step) + tile * kStepTokenBytes,
                           tokens + (tile * task.steps() + step) * kStepTokenBytes, kStepTokenBytes);
    }
#pragma unroll
    for (int tile = 0; tile < kRowTiles; ++tile) {
      const int row = share.first_row + warp_index() * kWarpRows + tile * kTileRows;
      if (step % chunks.steps != 0 || row >= share.matrix.rows) break;
      start_copy<kWarpLanes>(weight_slot(chunks, step) + tile * chunks.tile_bytes(),
                             tile_at(task, chunks, share.matrix, row) + step / chunks.steps * chunks.tile_bytes(),
                             chunks.tile_bytes());
    }
    end_group_of_copies();
  }

  KHIPU_DEVICE static void run(const Task& task) {
    const BlockShare share = find_share<Kind::kTiled>(task);
    if (share.batch.count == 0) return;
    const Chunks chunks = Decoder<Type>::chunks(task);
    const ProductEnds& ends = task.ends[block_index().z];
    const std::byte* tokens =
        ends.rounded.halves + size_t{kStepTokenBytes} * task.steps() * (share.batch.first / kTileTokens);
    Sums totals;
    fetch(task, share, tokens, 0);
    for (int first = 0; first < task.steps(); first += task.segment_steps()) {
      Sums sums;
#pragma unroll 1
      for (int step = first; step < std::min(first + task.segment_steps(), task.steps()); ++step) {
        wait_for_copies<0>();
        sync_block();
        if (step + 1 < task.steps()) fetch(task, share, tokens, step + 1);
        sums.template add_step<Type>(task, weight_slot(chunks, step), step % chunks.steps, [&](int tile, int octet) {
          return reinterpret_cast<const FourWords*>(token_slot(step))[(4 * tile + octet) * kWarpLanes + lane_index()];
        });
      }
#pragma unroll
      for (int value = 0; value < kValues; ++value) value_of(totals, value) += value_of(sums, value);
    }
    const ProductEnds own_ends = ends;
#pragma unroll
    for (int value = 0; value < kValues; ++value) {
      write_sum(own_ends, share, share.first_row + warp_index() * kWarpRows + value / 4 / kTokenTiles * kTileRows,
                value / 4 % kTokenTiles * kTileTokens, value % 4, value_of(totals, value));
    }
  }
};

template <TensorType Type>
void add_type(std::vector<Kernel>& kernels) {
  kernels.push_back(make_kernel<BySegments<Type, Kind::kEight>>(ProductTask::kernel_name(Kind::kEight, Type)));
  kernels.push_back(make_kernel<BySegments<Type, Kind::kThirtyTwo>>(ProductTask::kernel_name(Kind::kThirtyTwo, Type)));
  kernels.push_back(make_kernel<Tiled<Type>>(ProductTask::kernel_name(Kind::kTiled, Type)));
}

template <size_t... Index>
void add_popular_types(std::vector<Kernel>& kernels, std::index_sequence<Index...> /*all*/) {
  (add_type<kPopularTypes[Index]>(kernels), ...);
}

}  // namespace

void add_product_kernels(std::vector<Kernel>& kernels) {
  add_popular_types(kernels, std::make_index_sequence<std::size(kPopularTypes)>());
  add_type<kAnyType>(kernels);
}

}  // namespace khipu::cuda
