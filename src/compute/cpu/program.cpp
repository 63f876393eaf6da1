#include "compute/cpu/program.h"

#include <cassert>
#include <map>
#include <numeric>

namespace khipu::cpu {

Program::Program(const Plan& plan, const DeviceOptions& options, Workers::Mode mode)
    : plan_(plan),
      limits_(options.limits),
      workers_(options.kernels == nullptr ? chosen_kernels() : *options.kernels, options.threads, mode),
      weights_(options.weights ? options.weights : make_weight_store()),
      multiplier_(workers_),
      attention_(workers_, plan.tracks),
      recurrences_(workers_, options.limits.drafts),
      all_tokens_(options.limits.tokens) {
  std::iota(all_tokens_.begin(), all_tokens_.end(), 0);
  place_sites();
  for (const Site& site : sites_) {
    std::visit([&](const auto& op) { compile(*this, *op, site); }, site.node->op);
    if (&site == &sites_[plan.hidden]) hidden_stages_ = stages_.size();
  }
  multiplier_.allocate();
  recurrences_.allocate();
  place_temporaries();
}

// A buffer is reused only for the same tokens at the same width, so a row overlays nothing but the same token's dead
// row. That is what lets one thread take a row through several ops while another is still on the first.
void Program::place_sites() {
  const std::vector<Node>& nodes = plan_.nodes;
  std::vector<size_t> last_use(nodes.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const Value& input : nodes[index].inputs) last_use[input.node] = index;
  }
  last_use[plan_.hidden] = last_use[plan_.output] = nodes.size();
  std::map<std::pair<Rows, int>, std::vector<FloatRows>> unused;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Node& node = nodes[index];
    Site site{.node = &node, .width = node.width};
    if (node.width > 0) {
      std::vector<FloatRows>& fitting = unused[{node.rows, node.width}];
      if (fitting.empty()) fitting.push_back(workers_.allocate_rows(most_rows(site), node.width));
      site.result = fitting.back();
      fitting.pop_back();
    }
    for (const Value& input : node.inputs) {
      site.inputs.push_back(sites_[input.node].result);
      if (last_use[input.node] != index) continue;
      last_use[input.node] = 0;  // an op may name one input twice
      unused[{nodes[input.node].rows, input.width}].push_back(site.inputs.back());
    }
    sites_.push_back(std::move(site));
  }
}

const FloatRows& Program::temporary(int slot, size_t rows, size_t width) {
  const size_t stride = Workers::stride_for(width);
  return temporaries_.emplace_back(Temporary{slot, rows * stride * sizeof(float), {nullptr, stride}}).rows;
}

void Program::place_temporaries() {
  std::map<int, size_t> slot_bytes;
  for (const Temporary& each : temporaries_) slot_bytes[each.slot] = std::max(slot_bytes[each.slot], each.bytes);
  for (const auto& [slot, bytes] : slot_bytes) {
    auto* data = reinterpret_cast<float*>(workers_.allocate(bytes));
    for (Temporary& each : temporaries_) {
      if (each.slot == slot) each.rows.data = data;
    }
  }
}

Program::Stage& Program::open_stage(const Site& site) {
  const bool can_join = stages_.size() > hidden_stages_ && stages_.back().products.empty() && !stages_.back().job &&
                        stages_.back().rows == site.node->rows;
  return can_join ? stages_.back() : stages_.emplace_back(Stage{.rows = site.node->rows});
}

void Program::add_row_work(const Site& site, RowWork work) { open_stage(site).row_work.push_back(std::move(work)); }

void Program::add_job(const Site& site, std::function<void()> job) { open_stage(site).job = std::move(job); }

void Program::add_recurrence(const Site& site, size_t state, size_t floats, Recurrences::Advance advance) {
  add_job(site, [this, index = recurrences_.add(site, state, floats, std::move(advance))] {
    recurrences_.run(index, *step_);
  });
}

Factor Program::factor(const Matrix& matrix, std::span<const float> bias) {
  Factor factor{.weights = &weights_->add(matrix, WeightStore::Use::kProduct), .bias = bias};
  if (!plan_.adapters) return factor;
  std::vector<Adapted>& adapted = adapted_.emplace_back();
  for (const LowRank& change : plan_.adapters->changes_of(matrix, /*looked_up=*/false)) {
    adapted.push_back({change, &weights_->add(change.down, WeightStore::Use::kProduct)});
  }
  factor.adapted = adapted;
  return factor;
}

void Program::add_product(const Site& site, Product product) {
  const Value input = site.node->inputs[0];
  if (stages_.empty() || stages_.back().product_node != input.node || stages_.back().rows != site.node->rows) {
    Stage& stage = open_stage(site);
    stage.product_node = input.node;
    stage.product_input = site.inputs[0];
    stage.row_work.emplace_back([this, &stage, width = static_cast<size_t>(input.width)](int row, int) {
      const int rows = static_cast<int>(tokens_of(stage.rows).size());
      multiplier_.round_row(stage.roundings, {stage.product_input[row], width}, row, rows);
    });
  }
  Stage& stage = stages_.back();
  stage.roundings.include(product.factor.matrix().type);
  if (product.up) stage.roundings.include(product.up->matrix().type);
  multiplier_.expect(stage.roundings, most_rows(site), input.width);
  stage.narrowed_width += product.narrowed_width();
  multiplier_.expect_narrowed(most_rows(site) * stage.narrowed_width);
  product.input = site.inputs[0];
  product.result = site.result;
  stage.products.push_back(product);
}

std::span<const int> Program::tokens_of(Rows rows) const {
  return rows == Rows::kAll ? std::span(all_tokens_).first(step_->tokens.size()) : std::span(step_->outputs);
}

void Program::find_adapter_scales() {
  for (const Rows rows : {Rows::kAll, Rows::kOutputs}) {
    std::vector<const float*>& scales = scales_[static_cast<int>(rows)];
    scales.clear();
    for (const int token : tokens_of(rows)) {
      const float* own = step_->sequences[step_->tokens[token].sequence].adapter_scales;
      scales.push_back(own == nullptr ? plan_.adapters->scales.data() : own);
    }
  }
}

StepResult Program::run(const Step& step) {
  assert(step.tokens.size() <= all_tokens_.size());
  step_ = &step;
  if (plan_.adapters) find_adapter_scales();
  for (size_t index = 0; index < stages_.size(); ++index) {
    Stage& stage = stages_[index];
    const int rows = static_cast<int>(tokens_of(stage.rows).size());
    // Stages for all rows are there for memory's sake, wherever they stand.
    if (rows == 0 || (step.hidden_only && index >= hidden_stages_ && stage.rows == Rows::kOutputs)) continue;
    if (!stage.row_work.empty()) {
      workers_.for_rows(rows, [&](int row, int thread) {
        for (const RowWork& work : stage.row_work) work(row, thread);
      });
    }
    for (Product& product : stage.products) {
      product.tokens = rows;
      product.adapter_scales = adapter_scales(stage.rows);
    }
    if (!stage.products.empty()) multiplier_.run(stage.products, rows);
    if (stage.job) stage.job();
  }
  return {sites_[plan_.output].result, sites_[plan_.hidden].result};
}

std::shared_ptr<WeightStore> make_weight_store() { return std::make_shared<WeightStore>(); }

size_t repacked_bytes(WeightStore& weights) { return weights.repacked_bytes(); }

std::unique_ptr<Device> make_device(const Plan& plan, const DeviceOptions& options) {
  return std::make_unique<Program>(plan, options, Workers::Mode::kRun);
}

size_t scratch_bytes(const Plan& plan, const DeviceOptions& options) {
  return Program(plan, options, Workers::Mode::kOnlyCount).scratch_bytes();
}

}  // namespace khipu::cpu
