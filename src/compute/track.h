// What a layer keeps for each token, or for each group of tokens.
#pragma once

#include <cstddef>

#include "base/memory_layout.h"
#include "formats/tensor_type.h"

namespace khipu {

// The types that keys and values can be stored in.
inline constexpr TensorType kCacheTypes[] = {TensorType::kF32,  TensorType::kF16,  TensorType::kBF16,
                                             TensorType::kQ8_0, TensorType::kQ4_0, TensorType::kQ4_1,
                                             TensorType::kQ5_0, TensorType::kQ5_1, TensorType::kIQ4_NL};

// Where a node runs, or a track lies. GPUs count from 1, in the order of Network::gpus.
inline constexpr int kCpuHome = 0;

struct Track {
  enum class Life {
    kSequence,
    kStep,   // an encoder's. It is overwritten by the next such track, so attend to it before storing that
    kSource  // stored by the encoder, and read by the decoder's cross attention
  };

  int heads = 0;
  int key_width = 0;  // per head
  int value_width = 0;
  TensorType key_type = TensorType::kF16;
  TensorType value_type = TensorType::kF16;
  Window retention;  // the widest window that reads it
  Life life = Life::kSequence;
  bool values_in_keys = false;  // a value is its key's leading channels, and is not stored again (latent attention)
  int stride = 1;               // a row for so many tokens, stored by the last of them
  int first_row = 0;            // earlier rows are never read
  bool gathered = false;        // it is read by lists of rows

  // Set by PlanBuilder.
  int table = 0;
  size_t page_offset = 0;
  // Set by place().
  int home = kCpuHome;

  int page_rows() const { return (kPageRows + stride - 1) / stride; }
  // The token that stores a row, and the rows that have been stored once a token has been.
  int token_of(int row) const { return (row + 1) * stride - 1; }
  int rows_through(int token) const { return (token + 1) / stride; }
  bool is_stored_by(int token) const { return (token + 1) % stride == 0; }

  size_t key_bytes() const { return row_bytes(key_type, key_width); }
  size_t value_bytes() const { return values_in_keys ? 0 : row_bytes(value_type, value_width); }
  // A page holds, head after head, the head's keys and then its values.
  size_t head_key_bytes() const { return page_rows() * key_bytes(); }
  size_t head_bytes() const { return head_key_bytes() + page_rows() * value_bytes(); }
  size_t page_bytes() const { return heads * head_bytes(); }
};

}  // namespace khipu
