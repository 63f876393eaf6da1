// Turns products that read the same tokens into launches: one for each weight type, and two for each adapter's change.
#pragma once

#include "compute/cuda/launches.h"
#include "compute/cuda/tasks/products.h"
#include "compute/ops/products.h"
#include "compute/plan.h"

namespace khipu::cuda {

class Program;

struct Product {
  struct Factor {
    Matrix weight;
    const std::vector<float>* bias = nullptr;
    const Linear* gated = nullptr;  // whose results this one's multiply, if `gating` applies
  };

  std::vector<Factor> by_expert;  // alike in type and shape; a plain product has one
  ProductEnds ends;
  Gating gating;

  bool reads_floats() const { return by_expert[0].weight.type == TensorType::kF32; }
};

// It applies if one product can do the work of both and of their activation.
Gating joint_gating(const Program& program, const Linear& gate, const Linear& gated, Gating wanted);

class ProductLaunches {
 public:
  // See ProductTask.
  struct Batches {
    const int* count = nullptr;
    const Batch* all = nullptr;
    int most = 0;
  };

  // The products' ends have `most_rows` rows. Those are the tokens of `rows`, unless `token_of_row` says which.
  ProductLaunches(Program& program, const std::vector<Product>& products, Rows rows, int most_rows,
                  const int* token_of_row = nullptr);

  // For up to so many tokens in order, whose number is at `count`.
  void add_to(Launches& launches, const int* count, int tokens) const;
  // For rows that are sorted by expert, in batches for float weights and for the shape.
  void add_to(Launches& launches, BlockShape shape, const Batches& for_floats, const Batches& for_shape) const;

 private:
  struct Prepared {
    ProductTask task;
    int rows = 0;      // of its tallest matrix
    int all_rows = 0;  // of one expert's
    bool of_floats = false;

    void add_to(Launches& launches, BlockShape shape, const Batches& batches) const;
  };

  void add_alike(Program& program, const std::vector<const Product*>& alike);
  void add_changes(Program& program, const Product& product, Rows rows, int most_rows, const int* token_of_row);

  std::vector<Prepared> all_;
};

}  // namespace khipu::cuda
