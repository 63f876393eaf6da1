#include "engine/selftest/sketch.h"

#include <algorithm>
#include <cmath>

#include "compute/ops/inputs.h"
#include "formats/blocks.h"

namespace khipu {

int Sketch::add_track(Track track) {
  for (TensorType* type : {&track.key_type, &track.value_type}) {
    if (is_reference_ && traits(*type).quantised()) *type = TensorType::kF32;
  }
  return builder_.add_track(track);
}

std::vector<float> Sketch::floats(size_t count, float deviation, float mean) {
  std::normal_distribution<float> normal(mean, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random_);
  return values;
}

Matrix Sketch::keep(TensorType type, const std::vector<float>& values, int columns) {
  std::vector<std::byte>& bytes = bytes_.emplace_back(row_bytes(type, values.size()));
  quantize(type, values, bytes.data());
  return {type, bytes.data(), static_cast<int>(values.size() / columns), columns};
}

Value Sketch::input(int width, float deviation, float mean) {
  return add(Lookup{keep(TensorType::kF32, floats(static_cast<size_t>(tokens_) * width, deviation, mean), width),
                    Lookup::Key::kToken});
}

// Random bytes are drawn until their scales are those of weights.
std::vector<std::byte> Sketch::random_block(TensorType type) {
  std::vector<std::byte> block(traits(type).block_bytes);
  std::vector<float> values(traits(type).block_values);
  while (true) {
    for (std::byte& byte : block) byte = static_cast<std::byte>(random_() >> 8);
    dequantize(type, block.data(), values);
    const auto all_below = [&](float limit) {
      return std::ranges::all_of(values, [=](float value) { return std::abs(value) < limit; });
    };
    if (all_below(0.5F) && !all_below(0.05F)) return block;
  }
}

Matrix Sketch::matrix(TensorType type, int rows, int columns) {
  constexpr size_t kDistinctBlocks = 31;
  std::vector<float> values(static_cast<size_t>(rows) * columns);
  Matrix typed{type, nullptr, rows, columns};
  if (traits(type).quantised()) {
    std::vector<std::vector<std::byte>> blocks(kDistinctBlocks);
    for (std::vector<std::byte>& block : blocks) block = random_block(type);
    std::vector<std::byte>& bytes = bytes_.emplace_back();
    while (bytes.size() < row_bytes(type, values.size())) {
      const std::vector<std::byte>& block = blocks[random_() % kDistinctBlocks];
      bytes.insert(bytes.end(), block.begin(), block.end());
    }
    typed.data = bytes.data();
  } else {
    typed = keep(type, floats(values.size(), 0.1F), columns);
  }
  if (!is_reference_) return typed;
  dequantize(type, typed.data, values);
  return keep(TensorType::kF32, values, columns);
}

Network Sketch::finish(Value output) {
  Network network{.decoder = builder_.finish(output)};
  network.memory = builder_.memory();
  return network;
}

}  // namespace khipu
