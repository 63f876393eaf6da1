// Tokens are routed and sorted by expert on the GPU, so the host never waits to learn which experts run.
#include "compute/ops/experts.h"

#include <utility>

#include "compute/cuda/product_shapes.h"
#include "compute/cuda/program.h"

namespace khipu::cuda {
namespace {

// The most batches of `size` that so many choices can fall into.
int most_batches(int choices, int experts, int size) {
  const int chosen = std::min(choices, experts);
  return chosen + (choices - chosen) / size;
}

BlockShape shape_for(const GroupingTask& grouping, int tokens, const GpuProperties& gpu) {
  return shape_for_experts(tokens, tokens * grouping.used / grouping.experts, gpu);
}

class ExpertCompiler {
 public:
  ExpertCompiler(Program& program, const Experts& op, const Site& site)
      : program_(program),
        op_(op),
        site_(site),
        experts_(static_cast<int>(op.experts.size())),
        choices_(program.most_rows(site) * op.routing.used),
        rows_(kTileTokens * most_batches(choices_, experts_, kTileTokens)) {}

  void compile() {
    const int input_width = site_.input_width(0), inner_width = op_.experts[0].up.weight.rows;
    const FloatRows outer = program_.temporary_rows(Temporary::kFirst, rows_, std::max(input_width, site_.width));
    const FloatRows inner = program_.temporary_rows(Temporary::kSecond, rows_, inner_width);
    const Experts::Expert& like = op_.experts[0];
    const Gating gating =
        op_.gated ? joint_gating(program_, like.gate, like.up, Gating::of(op_.activation, op_.limit)) : Gating{};
    route_and_group();

    const CopyWork gather{.from = site_.inputs[0],
                          .to = outer,
                          .count = input_width,
                          .from_rows = grouping_.token_of_row,
                          .factors = op_.weighs_input ? grouping_.weight_of_row : nullptr};
    const Product down = product(&Experts::Expert::down, inner, outer);
    if (gating.applies) {
      multiply(gather, {product(&Experts::Expert::gate, outer, inner, gating)});
      multiply(std::nullopt, {down});
    } else if (op_.gated) {
      const FloatRows gates = program_.temporary_rows(Temporary::kThird, rows_, inner_width);
      multiply(gather, {product(&Experts::Expert::up, outer, inner), product(&Experts::Expert::gate, outer, gates)});
      multiply(ActivateWork{op_.activation, gates, inner, inner, inner_width, op_.limit}, {down});
    } else {
      multiply(gather, {product(&Experts::Expert::up, outer, inner)});
      multiply(ActivateWork{op_.activation, inner, {}, inner, inner_width}, {down});
    }
    program_.add_row_work(site_,
                          MixExpertsWork{outer, grouping_.row_of_choice, op_.weighs_input ? nullptr : grouping_.weights,
                                         op_.routing.used, site_.width, site_.result});
  }

 private:
  void route_and_group() {
    static_assert(sizeof(Batch) == 3 * sizeof(int));
    const int batches = rows_ / kTileTokens;
    int* next = program_.temporary<int>(Temporary::kNumbers, 3 * choices_ + 2 * rows_ + 2 * (3 * batches + 1));
    const auto take = [&](int count) { return std::exchange(next, next + count); };
    const Routing& routing = op_.routing;
    const RouteWork route{.logits = site_.inputs[1],
                          .experts = experts_,
                          .used = routing.used,
                          .groups = routing.groups,
                          .groups_used = routing.groups_used,
                          .scores = routing.scores,
                          .renormalise = routing.renormalise,
                          .selection_bias = program_.scratch().hold(routing.selection_bias),
                          .factors = program_.scratch().hold(routing.factors),
                          .given = routing.by_token.empty() ? nullptr : choices_of_tokens(),
                          .chosen = take(choices_),
                          .weights = reinterpret_cast<float*>(take(choices_))};
    grouping_ = {.tokens = program_.tables().count(site_.node->rows),
                 .used = routing.used,
                 .experts = experts_,
                 .chosen = route.chosen,
                 .weights = route.weights,
                 .row_of_choice = take(choices_),
                 .token_of_row = take(rows_),
                 .weight_of_row = reinterpret_cast<float*>(take(rows_))};
    for (GroupingTask::Batches& list : grouping_.batches)
      list = {kTileTokens, reinterpret_cast<Batch*>(take(3 * batches)), take(1)};
    program_.start_chain(site_);
    program_.add_to_chain(route);
    program_.add_job(site_, [grouping = grouping_](Launches& launches, StepSize size) {
      GroupingTask task = grouping;
      task.batches[1].tokens = shape_for(grouping, size.rows, launches.gpu()).tokens;
      launches.add(GroupingTask::kName, {}, task.shared_bytes(), task);
    });
  }

  const int* choices_of_tokens() const {
    return program_.tables().add_for_tokens<int>(
        "", site_.node->rows, op_.routing.used, [&routing = op_.routing](const StepToken& token, int* own) {
          std::copy_n(&routing.by_token[static_cast<size_t>(std::max(token.id, 0)) * routing.used], routing.used, own);
        });
  }

  Product product(Linear Experts::Expert::*matrix, FloatRows input, FloatRows result, Gating gating = {}) const {
    Product all{.ends = {.input = input, .result = result}, .gating = gating};
    for (const Experts::Expert& expert : op_.experts)
      all.by_expert.push_back({(expert.*matrix).weight, &(expert.*matrix).bias, gating.applies ? &expert.up : nullptr});
    return all;
  }

  // `prepare` makes the products' input, for each choice's row.
  void multiply(const std::optional<RowWork>& prepare, std::vector<Product> products) const {
    program_.start_chain(site_, op_.routing.used, grouping_.row_of_choice);
    const bool only_rounded = program_.adapters() == nullptr && std::ranges::none_of(products, &Product::reads_floats);
    if (prepare) program_.add_to_chain(*prepare, /*read_once=*/only_rounded);
    if (!std::ranges::all_of(products, &Product::reads_floats)) {
      const RoundWork rounding =
          program_.rounding(site_, products[0].ends.input, rows_, products[0].by_expert[0].weight.columns);
      program_.add_to_chain(rounding);
      for (Product& each : products) each.ends.rounded = rounding.result;
    }
    program_.add_job(site_, [grouping = grouping_, all = ProductLaunches(program_, products, site_.node->rows, rows_,
                                                                         grouping_.token_of_row)](Launches& launches,
                                                                                                  StepSize size) {
      const auto batches = [&](int list, int tokens) {
        return ProductLaunches::Batches{grouping.batches[list].count, grouping.batches[list].all,
                                        most_batches(size.rows * grouping.used, grouping.experts, tokens)};
      };
      const BlockShape shape = shape_for(grouping, size.rows, launches.gpu());
      all.add_to(launches, shape, batches(0, ProductTask::kFloatTokens), batches(1, shape.tokens));
    });
  }

  Program& program_;
  const Experts& op_;
  const Site& site_;
  int experts_, choices_;
  int rows_;  // with each expert's filled up to whole tiles
  GroupingTask grouping_;
};

}  // namespace

void compile(Program& program, const Experts& op, const Site& site) { ExpertCompiler(program, op, site).compile(); }

}  // namespace khipu::cuda
