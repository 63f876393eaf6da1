// A plan as stages, each of which is one or a few jobs for the threads. Ops that treat each row by itself are chained
// into one stage, and products that share an input are one stage too, so threads meet about eight times a layer.
// compile/ has a function for each op, which adds its work to the program.
#pragma once

#include <deque>
#include <functional>

#include "compute/cpu/attention.h"
#include "compute/cpu/cpu_device.h"
#include "compute/cpu/products.h"
#include "compute/cpu/recurrences.h"
#include "compute/site.h"

namespace khipu::cpu {

// A site stays where it is for as long as the program, so work may hold a reference to it.
class Program final : public Device, public DevicePart {
 public:
  Program(const Plan& plan, const DeviceOptions& options);

  StepResult run(const Step& step) override;
  void prepare(const Step& step) override;
  void run_segment(int segment) override;
  void keep_drafts(std::span<const int> counts) override { recurrences_.keep_drafts(*step_, counts); }
  void repack(double share) override { weights_->repack(share, workers_); }
  size_t scratch_bytes() const override { return workers_.scratch_bytes(); }

  // For compiling.
  using RowWork = std::function<void(int row, int thread)>;
  // Work that touches only its own row of the site's buffers.
  void add_row_work(const Site& site, RowWork work);
  // A product of the site's first input, into its result.
  void add_product(const Site& site, Product product);
  // Work that starts when all rows of the inputs are ready, and shares itself out among the workers.
  void add_job(const Site& site, std::function<void()> job);
  // A job that folds tokens into the `floats` at `state` of their sequences' states.
  void add_recurrence(const Site& site, size_t state, size_t floats, Recurrences::Advance advance);
  // Holds the matrix for products, with what adapters add to it.
  Factor factor(const Matrix& matrix, std::span<const float> bias = {});
  int most_rows(const Site& site) const { return limits_.most(site.node->rows); }
  // Rows for use within one job. All jobs' temporaries of the same slot share memory, so `data` is set only at the end.
  const FloatRows& temporary(int slot, size_t rows, size_t width);

  // For running.
  const Step& step() const { return *step_; }
  // For each row of the site's buffers, its index in the step.
  std::span<const int> tokens_of(const Site& site) const { return tokens_of(site.node->rows); }
  const StepToken& token_of(const Site& site, int row) const { return step_->tokens[tokens_of(site)[row]]; }

  // For each row of the site's buffers, its sequence's scale of each adapter. Null if the plan has none.
  const float* const* adapter_scales(const Site& site) const { return adapter_scales(site.node->rows); }
  const Adapters* adapters() const { return plan_.adapters.get(); }
  const Track& track(int index) const { return plan_.tracks[index]; }
  Workers& workers() { return workers_; }
  const RowKernels& row_kernels() const { return workers_.kernels.rows; }
  WeightStore& weights() { return *weights_; }
  Multiplier& multiplier() { return multiplier_; }
  Attention& attention() { return attention_; }

 private:
  // Its row work, and then either its products or its job.
  struct Stage {
    Rows rows = Rows::kAll;
    int segment = 0;
    std::vector<RowWork> row_work;
    std::vector<Product> products;
    size_t narrowed_width = 0;  // of all its products
    int product_node = -1;      // their input
    FloatRows product_input;
    Roundings roundings;
    std::function<void()> job;

    bool suits(const Node& node) const { return rows == node.rows && segment == node.segment; }
  };
  struct Temporary {
    int slot;
    size_t bytes;
    FloatRows rows;
  };

  std::span<const int> tokens_of(Rows rows) const;
  const float* const* adapter_scales(Rows rows) const { return scales_[static_cast<int>(rows)].data(); }
  void find_adapter_scales();
  void place_temporaries();
  Stage& open_stage(const Site& site);

  const Plan& plan_;
  const StepLimits limits_;
  Workers workers_;
  std::shared_ptr<WeightStore> weights_;
  Multiplier multiplier_;
  Attention attention_;
  Recurrences recurrences_;
  std::deque<std::vector<Adapted>> adapted_;
  std::vector<const float*> scales_[2];  // by Rows
  std::vector<Site> sites_;
  std::deque<Temporary> temporaries_;
  std::deque<Stage> stages_;
  size_t hidden_stages_ = 0;     // those that give the hidden states
  std::vector<int> all_tokens_;  // 0, 1, 2...
  const Step* step_ = nullptr;
};

#define KHIPU_DECLARE_COMPILE(Name) void compile(Program& program, const Name& op, const Site& site);
KHIPU_ALL_OPS(KHIPU_DECLARE_COMPILE)
#undef KHIPU_DECLARE_COMPILE

}  // namespace khipu::cpu
