// A plan's matrices, and their move from the file's rows into tiles.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "compute/cpu/workers.h"

namespace khipu::cpu {

struct Weights {
  explicit Weights(const Matrix& rows) : matrix(rows) {}

  Matrix matrix;
  std::atomic<const std::byte*> tiles = nullptr;  // once repacked, after which the file's rows are not read
  bool multiplied = false;                        // a table that is only looked up stays in the file

  // `scratch` holds a row of floats.
  void read_row(int row, float* result, float* scratch) const;
};

// Any number of devices may share one, each on its own thread.
class WeightStore {
 public:
  enum class Use { kLookup, kProduct };

  // One object serves every use of a matrix, so an output head tied to the embeddings is held once.
  const Weights& add(const Matrix& matrix, Use use);

  // Repacks about `share` of the bytes, if the kernels read tiles and the whole model fits in free memory. The file's
  // pages are released as it goes, so resident memory stays at the model's size.
  void repack(double share, Workers& workers);
  size_t repacked_bytes();

 private:
  size_t tile_bytes() const;
  bool reserve_tiles();
  void repack(Weights& weights, Workers& workers);
  void release_neighbours(const Matrix& matrix) const;

  std::mutex mutex_;
  std::deque<Weights> all_;
  std::map<std::tuple<const std::byte*, TensorType, int, int>, Weights*> by_matrix_;
  size_t next_ = 0;  // in `all_`
  Mapping tiles_;
  size_t tiles_used_ = 0;
};

}  // namespace khipu::cpu
