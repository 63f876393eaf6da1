#include "compute/cpu/weights.h"

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "formats/blocks.h"

namespace khipu::cpu {
namespace {

// How much is held twice at a time, for each thread.
constexpr size_t kRepackChunkBytes = kMiB / 2;

// Touching a page of a file may map all this much around it, also what has been released before.
constexpr size_t kMappedAtOnce = 2 * kMiB;

size_t tiled_bytes(const Matrix& matrix) {
  return round_up(round_up<size_t>(matrix.rows, kTileRows) * matrix.row_bytes(), 64);
}

}  // namespace

void Weights::read_row(int row, float* result, float* scratch) const {
  const std::byte* bytes = matrix.row(row);
  if (const std::byte* tiled = tiles) {
    const int lane = row % kTileRows;
    auto* copy = reinterpret_cast<std::byte*>(scratch);
    get_tile_row(matrix.type, matrix.columns, tiled + (row - lane) * matrix.row_bytes(), lane, copy);
    bytes = copy;
  }
  dequantize(matrix.type, bytes, {result, static_cast<size_t>(matrix.columns)});
}

const Weights& WeightStore::add(const Matrix& matrix, Use use) {
  const std::lock_guard lock(mutex_);
  Weights*& weights = by_matrix_[{matrix.data, matrix.type, matrix.rows, matrix.columns}];
  if (weights == nullptr) weights = &all_.emplace_back(matrix);
  weights->multiplied |= use == Use::kProduct;
  return *weights;
}

size_t WeightStore::tile_bytes() const {
  size_t bytes = 0;
  for (const Weights& weights : all_) bytes += weights.multiplied ? tiled_bytes(weights.matrix) : 0;
  return bytes;
}

size_t WeightStore::repacked_bytes() {
  const std::lock_guard lock(mutex_);
  return tile_bytes();
}

bool WeightStore::reserve_tiles() {
  const size_t bytes = tile_bytes();
  // Unlike the file's pages, tiles cannot be dropped under pressure, so they must leave room for everything else.
  const uint64_t available = available_memory();
  try {
    if (bytes > available / 4 * 3) fail("they need {}, and {} is free", format_bytes(bytes), format_bytes(available));
    tiles_ = Mapping::huge(bytes);
    return true;
  } catch (const Error& error) {
    log_debug("the weights stay in the file: {}", error.what());
    return false;
  }
}

void WeightStore::repack(double share, Workers& workers) {
  const std::lock_guard lock(mutex_);
  if (next_ == all_.size()) return;
  if (workers.kernels.make_tile == nullptr || (next_ == 0 && !reserve_tiles())) next_ = all_.size();
  const double goal = static_cast<double>(tiles_used_) + share * static_cast<double>(tiles_.size());
  for (; next_ < all_.size() && static_cast<double>(tiles_used_) <= goal; ++next_) {
    // A matrix that came after the room was reserved stays in the file.
    const bool fits = tiled_bytes(all_[next_].matrix) <= tiles_.size() - tiles_used_;
    if (all_[next_].multiplied && fits) repack(all_[next_], workers);
  }
}

void WeightStore::repack(Weights& weights, Workers& workers) {
  const Matrix& matrix = weights.matrix;
  std::byte* tiles = tiles_.data() + tiles_used_;
  const size_t chunk_bytes = kRepackChunkBytes * std::max(workers.threads(), 4);
  const int chunk_rows = static_cast<int>(divide_up(chunk_bytes, matrix.row_bytes() * kTileRows)) * kTileRows;
  for (int first = 0; first < matrix.rows; first += std::min(chunk_rows, matrix.rows - first)) {
    const Matrix chunk = matrix.slice_rows(first, std::min(chunk_rows, matrix.rows - first));
    workers.for_rows(divide_up(chunk.rows, kTileRows), [&](int tile, int /*thread*/) {
      const int row = tile * kTileRows;
      workers.kernels.make_tile(chunk.slice_rows(row, std::min(kTileRows, chunk.rows - row)),
                                tiles + (first + row) * matrix.row_bytes());
    });
    const size_t before = std::min<size_t>(chunk.data - matrix.data, kMappedAtOnce);
    if (matrix.in_mapped_file) release_file_pages({chunk.data - before, before + chunk.bytes().size()});
  }
  tiles_used_ += tiled_bytes(matrix);
  weights.tiles = tiles;
  if (matrix.in_mapped_file) release_neighbours(matrix);
}

void WeightStore::release_neighbours(const Matrix& matrix) const {
  const auto address = [](const std::byte* byte) { return reinterpret_cast<uintptr_t>(byte); };
  const uintptr_t first = address(matrix.data) - kMappedAtOnce, end = address(matrix.row(matrix.rows)) + kMappedAtOnce;
  const auto release_if_near = [&](const auto& entry) {
    const Matrix& other = entry.second->matrix;
    const uintptr_t from = std::max(first, address(other.data)), to = std::min(end, address(other.row(other.rows)));
    const bool is_unread = other.in_mapped_file && entry.second->tiles != nullptr;
    if (from < to && is_unread) release_file_pages({other.data + (from - address(other.data)), to - from});
    return from < to;
  };
  const auto own = by_matrix_.find({matrix.data, matrix.type, matrix.rows, matrix.columns});
  for (auto later = std::next(own); later != by_matrix_.end() && release_if_near(*later);) ++later;
  for (auto earlier = std::make_reverse_iterator(own); earlier != by_matrix_.rend() && release_if_near(*earlier);)
    ++earlier;
}

}  // namespace khipu::cpu
