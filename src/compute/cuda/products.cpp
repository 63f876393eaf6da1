#include "compute/cuda/products.h"

#include "compute/cuda/product_shapes.h"
#include "compute/cuda/program.h"

namespace khipu::cuda {
namespace {

ProductTask make_task(Program& program, const Matrix& like, const std::vector<MatrixView>& matrices,
                      const std::vector<ProductEnds>& ends) {
  return {.matrices = program.scratch().hold(matrices),
          .ends = program.scratch().hold(ends),
          .products = static_cast<int>(ends.size()),
          .type = like.type,
          .codebook = program.weights().codebook(like.type),
          .chunks = Chunks::of(traits(like.type)),
          .columns = like.columns};
}

// [row][adapter]
const float* adapter_scales(Program& program, Rows rows) {
  const std::vector<float>& usual = program.adapters()->scales;
  StepTables& tables = program.tables();
  return tables.add_for_tokens<float>("adapters' scales", rows, usual.size(),
                                      [&](const StepToken& token, float* scales) {
                                        const float* own = tables.step().sequences[token.sequence].adapter_scales;
                                        std::copy_n(own == nullptr ? usual.data() : own, usual.size(), scales);
                                      });
}

}  // namespace

Gating joint_gating(const Program& program, const Linear& gate, const Linear& gated, Gating wanted) {
  wanted.applies &=
      gate.weight.type == gated.weight.type && gate.weight.type != TensorType::kF32 && program.adapters() == nullptr;
  return wanted;
}

ProductLaunches::ProductLaunches(Program& program, const std::vector<Product>& products, Rows rows, int most_rows,
                                 const int* token_of_row) {
  std::map<TensorType, std::vector<const Product*>> by_type;
  for (const Product& product : products) {
    product.gating.applies ? add_alike(program, {&product})
                           : by_type[product.by_expert[0].weight.type].push_back(&product);
  }
  for (const auto& [type, alike] : by_type) add_alike(program, alike);
  if (program.adapters() == nullptr) return;
  for (const Product& product : products) add_changes(program, product, rows, most_rows, token_of_row);
}

void ProductLaunches::add_alike(Program& program, const std::vector<const Product*>& alike) {
  const bool of_floats = alike[0]->reads_floats();
  std::vector<MatrixView> matrices;
  for (size_t expert = 0; expert < alike[0]->by_expert.size(); ++expert) {
    for (const Product* product : alike) {
      const auto& [weight, bias, gated] = product->by_expert[expert];
      matrices.push_back({.data = of_floats
                                      ? program.weights().in_rows(weight)
                                      : program.weights().in_tiles(weight, gated == nullptr ? nullptr : &gated->weight),
                          .bias = bias == nullptr ? nullptr : program.scratch().hold(*bias),
                          .gated_bias = gated == nullptr ? nullptr : program.scratch().hold(gated->bias),
                          .rows = weight.rows});
    }
  }
  std::vector<ProductEnds> ends;
  int all_rows = 0;
  for (const Product* product : alike) {
    ends.push_back(product->ends);
    all_rows += product->by_expert[0].weight.rows;
  }
  ProductTask task = make_task(program, alike[0]->by_expert[0].weight, matrices, ends);
  task.gating = alike[0]->gating;
  all_.push_back({task, std::ranges::max(matrices, {}, &MatrixView::rows).rows, all_rows, of_floats});
}

// A product's experts are parts of one tensor, so each has the same adapters.
void ProductLaunches::add_changes(Program& program, const Product& product, Rows rows, int most_rows,
                                  const int* token_of_row) {
  std::vector<std::vector<LowRank>> changes;
  for (const Product::Factor& factor : product.by_expert)
    changes.push_back(program.adapters()->changes_of(factor.weight, /*looked_up=*/false));
  for (size_t index = 0; index < changes[0].size(); ++index) {
    std::vector<MatrixView> downs, ups;
    for (const std::vector<LowRank>& own : changes) {
      const LowRank& change = own.at(index);
      downs.push_back({.data = program.weights().in_rows(change.down), .rows = change.down.rows});
      ups.push_back({.data = program.weights().in_rows(change.up), .rows = change.up.rows, .factor = change.factor});
    }
    const LowRank& first = changes[0][index];
    const FloatRows narrowed = program.temporary_rows(Temporary::kNarrowed, most_rows, first.down.rows);
    all_.push_back({make_task(program, first.down, downs, {{.input = product.ends.input, .result = narrowed}}),
                    first.down.rows, first.down.rows, true});
    ProductTask widening = make_task(program, first.up, ups, {{.input = narrowed, .result = product.ends.result}});
    widening.scales = adapter_scales(program, rows) + first.adapter;
    widening.scale_stride = static_cast<int>(program.adapters()->scales.size());
    widening.token_of_row = token_of_row;
    all_.push_back({widening, first.up.rows, first.up.rows, true});
  }
}

void ProductLaunches::Prepared::add_to(Launches& launches, BlockShape shape, const Batches& batches) const {
  ProductTask own = task;
  own.count = batches.count;
  own.batches = batches.all;
  if (of_floats) {
    return launches.add(ProductTask::kFloatsName,
                        {batches.most, divide_up(rows, ProductTask::kFloatRows), task.products},
                        ProductTask::kFloatSharedBytes, own);
  }
  size_rings(own, shape, batches.most * row_blocks(task, all_rows, shape), launches.gpu());
  launches.add(ProductTask::kernel_name(shape, task.type), {batches.most, row_blocks(task, rows, shape), task.products},
               own.shared_bytes(shape), own);
}

void ProductLaunches::add_to(Launches& launches, const int* count, int tokens) const {
  for (const Prepared& prepared : all_) {
    const BlockShape shape = shape_for_tokens(prepared.task, prepared.all_rows, tokens, launches.gpu());
    prepared.add_to(launches, shape,
                    {count, nullptr, divide_up(tokens, prepared.of_floats ? ProductTask::kFloatTokens : shape.tokens)});
  }
}

void ProductLaunches::add_to(Launches& launches, BlockShape shape, const Batches& for_floats,
                             const Batches& for_shape) const {
  for (const Prepared& prepared : all_) prepared.add_to(launches, shape, prepared.of_floats ? for_floats : for_shape);
}

}  // namespace khipu::cuda
