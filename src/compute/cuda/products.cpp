#include "compute/cuda/products.h"

#include "compute/cuda/program.h"

namespace khipu::cuda {
namespace {

using Kind = ProductTask::Kind;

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

ProductLaunches::ProductLaunches(Program& program, const std::vector<Product>& products, Rows rows, int most_rows,
                                 const int* token_of_row) {
  std::map<TensorType, std::vector<const Product*>> by_type;
  for (const Product& product : products) by_type[product.by_expert[0].weight.type].push_back(&product);
  for (const auto& [type, alike] : by_type) add_alike(program, alike);
  if (program.adapters() == nullptr) return;
  for (const Product& product : products) add_changes(program, product, rows, most_rows, token_of_row);
}

void ProductLaunches::add_alike(Program& program, const std::vector<const Product*>& alike) {
  const bool of_floats = alike[0]->reads_floats();
  std::vector<MatrixView> matrices;
  for (size_t expert = 0; expert < alike[0]->by_expert.size(); ++expert) {
    for (const Product* product : alike) {
      const auto& [weight, bias] = product->by_expert[expert];
      matrices.push_back({of_floats ? program.weights().in_rows(weight) : program.weights().in_tiles(weight),
                          bias == nullptr ? nullptr : program.scratch().hold(*bias), weight.rows});
    }
  }
  std::vector<ProductEnds> ends;
  for (const Product* product : alike) ends.push_back(product->ends);
  all_.push_back({make_task(program, alike[0]->by_expert[0].weight, matrices, ends),
                  std::ranges::max(matrices, {}, &MatrixView::rows).rows, of_floats});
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
      downs.push_back({program.weights().in_rows(change.down), nullptr, change.down.rows});
      ups.push_back({program.weights().in_rows(change.up), nullptr, change.up.rows, change.factor});
    }
    const LowRank& first = changes[0][index];
    const FloatRows narrowed = program.temporary_rows(Temporary::kNarrowed, most_rows, first.down.rows);
    all_.push_back({make_task(program, first.down, downs, {{.input = product.ends.input, .result = narrowed}}),
                    first.down.rows, true});
    ProductTask widening = make_task(program, first.up, ups, {{.input = narrowed, .result = product.ends.result}});
    widening.scales = adapter_scales(program, rows) + first.adapter;
    widening.scale_stride = static_cast<int>(program.adapters()->scales.size());
    widening.token_of_row = token_of_row;
    all_.push_back({widening, first.up.rows, true});
  }
}

void ProductLaunches::Prepared::add_to(Launches& launches, Kind kind, const Batches& batches) const {
  ProductTask own = task;
  own.count = batches.count;
  own.batches = batches.all;
  launches.add(ProductTask::kernel_name(kind, task.type),
               {batches.most, divide_up(rows, ProductTask::block_rows(kind)), task.products}, task.shared_bytes(kind),
               own);
}

void ProductLaunches::add_to(Launches& launches, const int* count, int tokens) const {
  for (const Prepared& prepared : all_) {
    const auto batches = [&](Kind kind) { return divide_up(tokens, ProductTask::batch_tokens(kind)); };
    const int tiled_blocks = batches(Kind::kTiled) * divide_up(prepared.rows, ProductTask::block_rows(Kind::kTiled)) *
                             prepared.task.products;
    // Tiles read less, but only if there are enough of them to occupy the GPU.
    const bool tiles_pay = batches(Kind::kThirtyTwo) > 1 && 4 * tiled_blocks >= 3 * launches.processors();
    const Kind kind = prepared.of_floats          ? Kind::kFloats
                      : tiles_pay                 ? Kind::kTiled
                      : batches(Kind::kEight) > 1 ? Kind::kThirtyTwo
                                                  : Kind::kEight;
    prepared.add_to(launches, kind, {count, nullptr, batches(kind)});
  }
}

void ProductLaunches::add_to(Launches& launches, Kind kind, const Batches& of_eight, const Batches& of_kind) const {
  for (const Prepared& prepared : all_) {
    prepared.of_floats ? prepared.add_to(launches, Kind::kFloats, of_eight) : prepared.add_to(launches, kind, of_kind);
  }
}

}  // namespace khipu::cuda
