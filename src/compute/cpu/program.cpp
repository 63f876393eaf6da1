#include "compute/cpu/program.h"

#include <cassert>
#include <map>
#include <numeric>

namespace khipu::cpu {

Program::Program(const Plan& plan, const DeviceOptions& options)
    : plan_(plan),
      limits_(options.limits),
      workers_(options.kernels == nullptr ? chosen_kernels() : *options.kernels, options.threads,
               options.only_counts ? Workers::Mode::kOnlyCount : Workers::Mode::kRun),
      weights_(options.weights ? options.weights : make_weight_store()),
      multiplier_(workers_),
      attention_(workers_, plan.tracks),
      recurrences_(workers_, options.limits.drafts),
      all_tokens_(options.limits.tokens) {
  std::iota(all_tokens_.begin(), all_tokens_.end(), 0);
  sites_ = place_sites(plan, [&](const Site& site) { return workers_.allocate_rows(most_rows(site), site.width); });
  for (const Site& site : sites_) {
    std::visit([&](const auto& op) { compile(*this, *op, site); }, site.node->op);
    if (&site == &sites_[plan.hidden]) hidden_stages_ = stages_.size();
  }
  multiplier_.allocate();
  recurrences_.allocate();
  place_temporaries();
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
                        stages_.back().suits(*site.node);
  return can_join ? stages_.back() : stages_.emplace_back(Stage{site.node->rows, site.node->segment});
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
  if (stages_.empty() || stages_.back().product_node != input.node || !stages_.back().suits(*site.node)) {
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
  prepare(step);
  run_segment(0);
  return {sites_[plan_.output].result, sites_[plan_.hidden].result};
}

void Program::prepare(const Step& step) {
  assert(step.tokens.size() <= all_tokens_.size());
  step_ = &step;
  if (plan_.adapters) find_adapter_scales();
}

void Program::run_segment(int segment) {
  size_t index = std::ranges::lower_bound(stages_, segment, {}, &Stage::segment) - stages_.begin();
  for (; index < stages_.size() && stages_[index].segment == segment; ++index) {
    Stage& stage = stages_[index];
    const int rows = static_cast<int>(tokens_of(stage.rows).size());
    // Stages for all rows are there for memory's sake, wherever they stand.
    if (rows == 0 || (step_->hidden_only && index >= hidden_stages_ && stage.rows == Rows::kOutputs)) continue;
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
}

std::shared_ptr<WeightStore> make_weight_store() { return std::make_shared<WeightStore>(); }

size_t repacked_bytes(WeightStore& weights) { return weights.repacked_bytes(); }

std::unique_ptr<Device> make_device(const Plan& plan, const DeviceOptions& options) {
  return std::make_unique<Program>(plan, options);
}

std::unique_ptr<DevicePart> make_part(const Plan& plan, const DeviceOptions& options) {
  return std::make_unique<Program>(plan, options);
}

}  // namespace khipu::cpu
