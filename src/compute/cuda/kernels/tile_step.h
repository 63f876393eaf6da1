// Decodes weights into the fragments of MMAs as they are needed.
#pragma once

#include "compute/cuda/kernels/group_products.h"
#include "compute/cuda/kernels/runs.h"
#include "compute/cuda/tasks/products.h"

namespace khipu::cuda {

// Stands for the types that are not popular.
inline constexpr TensorType kAnyType = TensorType::kF32;

// body(type as a constant), for each type that has kernels.
template <class Body>
void for_kernel_types(const Body& body) {
  [&]<size_t... Index>(std::index_sequence<Index...>) {
    (body(std::integral_constant<TensorType, kPopularTypes[Index]>()), ...);
  }
  (std::make_index_sequence<std::size(kPopularTypes)>());
  body(std::integral_constant<TensorType, kAnyType>());
}

// A lane's two runs in one step of a tile.
template <TensorType Type>
class TileStep {
  static constexpr Chunks kChunks = Chunks::of(traits(Type));
  static constexpr int kRowBytes = kChunks.row_bytes, kPieces = kChunks.run_pieces();
  static constexpr int kScaleBytes = kChunks.scale_bytes();
  static constexpr Chunks::Order kOrder = kChunks.order;

 public:
  // A chunk's steps are unrolled if their number is known.
  static constexpr int kKnownSteps = Type == kAnyType ? 1 : kChunks.steps;

  KHIPU_DEVICE static Chunks chunks(const ProductTask& task) {
    return Type == kAnyType ? task.chunks : Chunks{kKnownSteps, kRowBytes, kOrder};
  }

  KHIPU_DEVICE TileStep(const ProductTask& task, const std::byte* chunk, int step_in_chunk)
      : upper_(read(task, chunk, lane_index() / 4, step_in_chunk)),
        lower_(read(task, chunk, lane_index() / 4 + 8, step_in_chunk)) {}

  KHIPU_DEVICE OctetFragments octet(int index) const {
    const FourWords upper = upper_.octet(index), lower = lower_.octet(index);
    return {{{{upper.words[0], lower.words[0], upper.words[1], lower.words[1]}},
             {{upper.words[2], lower.words[2], upper.words[3], lower.words[3]}}}};
  }

 private:
  using Run =
      std::conditional_t<Type != kAnyType && is_float(Type), FloatHalves<Type, Chunks::kPiecesApart>, QuantHalves>;

  KHIPU_DEVICE static Run read(const ProductTask& task, const std::byte* chunk, int row, int step_in_chunk) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(chunk);
    const int own = lane_index() & 3, number = kStepRuns * step_in_chunk + own, place = kStepRuns * row + own;
    if constexpr (Type == kAnyType) {
      return Run(AllTypes::read(task.type, chunk + row * task.chunks.row_bytes, number, task.codebook));
    } else if constexpr (is_float(Type)) {
      return {reinterpret_cast<const FourWords*>(chunk) + place};
    } else if constexpr (kOrder == Chunks::Order::kRuns) {
      QuantRun run;
      read_scaled_run<Type>(BlockBytes<1>{bytes + kPieces * Chunks::kPiecesApart + place * kScaleBytes},
                            BlockBytes<16, Chunks::kPiecesApart>{bytes + 16 * place}, run);
      return Run(run);
    } else if constexpr (Type == TensorType::kQ6_K) {
      QuantRun run;
      read_q6_k(BlockBytes<16>{bytes + row * (kRowBytes - 2)}, number,
                BlockBytes<2>{bytes + kTileRows * (kRowBytes - 2)}.half(2 * row), run);
      return Run(run);
    } else if constexpr (Type == TensorType::kQ4_K) {
      // High nibbles stay where they are, which saves a shift for each word.
      const BlockBytes<16> block{bytes + row * kRowBytes};
      QuantRun run;
      block.load<8>(16 + number / 2 * 32, run.quants);
#pragma unroll
      for (uint32_t& word : run.quants) word &= 0x0f0f0f0fU << own % 2 * 4;
      set_q45_k_scales(block, number, run);
      return Run(run, /*sixteenths=*/own % 2 == 1);
    } else {
      return Run(read_run<Type>(chunk + row * kRowBytes, number, nullptr));
    }
  }

  Run upper_, lower_;
};

}  // namespace khipu::cuda
