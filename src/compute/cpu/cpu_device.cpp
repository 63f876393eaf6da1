// Turns a plan into stages, each of which is one or a few jobs for the threads. Ops that treat each row by itself are
// chained into one stage, and products that share an input are one stage too, so threads meet about eight times a
// layer.
#include "compute/cpu/cpu_device.h"

#include <cassert>
#include <cmath>
#include <functional>
#include <numeric>

#include "compute/cpu/attention.h"
#include "compute/cpu/scratch.h"

namespace khipu::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  CpuDevice(const Plan& plan, const DeviceOptions& options)
      : workers_{options.kernels == nullptr ? chosen_kernels() : *options.kernels, ThreadPool(options.threads)},
        layout_(plan, options.limits),
        multiplier_(workers_, layout_.slices),
        attention_(workers_, plan.tracks),
        mixer_(workers_, multiplier_, layout_.experts),
        all_tokens_(options.limits.tokens) {
    std::iota(all_tokens_.begin(), all_tokens_.end(), 0);
    for (const ScratchLayout::Buffer& buffer : layout_.buffers) buffers_.emplace_back(buffer.rows, buffer.width);
    for (const Track& track : plan.tracks)
      tracks_.push_back({track, plan.track_offset(static_cast<int>(tracks_.size()))});
    for (size_t index = 0; index < plan.nodes.size(); ++index) {
      const Node& node = plan.nodes[index];
      Site site{.node = &node, .result = rows_of(index), .width = node.width};
      for (size_t input = 0; input < node.inputs.size(); ++input) site.inputs[input] = rows_of(node.inputs[input].node);
      std::visit([&](const auto& op) { compile(op, site); }, node.op);
      output_ = site.result;
    }
  }

  FloatRows run(const Step& step) override {
    assert(step.tokens.size() <= all_tokens_.size());
    step_ = &step;
    for (Stage& stage : stages_) {
      const int rows = static_cast<int>(tokens_of(stage.rows).size());
      if (rows == 0) continue;
      if (!stage.row_ops.empty()) {
        workers_.for_rows(rows, [&](int row, int thread) {
          for (const RowOp& op : stage.row_ops) op(row, thread);
        });
      }
      if (!stage.products.empty()) run_products(stage, rows);
      if (stage.finish) stage.finish();
    }
    return output_;
  }

  void repack(double share) override { weights_.repack(share, workers_); }

 private:
  using RowOp = std::function<void(int row, int thread)>;

  // Its row ops, and then either its products or `finish`.
  struct Stage {
    Rows rows = Rows::kAll;
    std::vector<RowOp> row_ops;
    std::vector<Product> products;
    int product_node = -1;  // their input
    FloatRows product_input;
    Roundings roundings;
    std::function<void()> finish;

    bool closed() const { return !products.empty() || finish; }
  };

  // A node with its buffers.
  struct Site {
    const Node* node;
    FloatRows inputs[2];
    FloatRows result;
    int width;
  };

  FloatRows rows_of(size_t node) const { return buffers_[layout_.buffer_of_node[node]].rows(); }

  std::span<const int> tokens_of(Rows rows) const {
    return rows == Rows::kAll ? std::span(all_tokens_).first(step_->tokens.size()) : std::span(step_->outputs);
  }
  const StepToken& token_of(const Site& site, int row) const { return step_->tokens[tokens_of(site.node->rows)[row]]; }
  const RowKernels& kernels() const { return workers_.kernels.rows; }

  Stage& open_stage(const Site& site) {
    if (stages_.empty() || stages_.back().closed() || stages_.back().rows != site.node->rows) {
      stages_.push_back({.rows = site.node->rows});
    }
    return stages_.back();
  }
  void add_row_op(const Site& site, RowOp op) { open_stage(site).row_ops.push_back(std::move(op)); }

  void add_product(const Site& site, Product product) {
    const Value input = site.node->inputs[0];
    if (stages_.empty() || stages_.back().product_node != input.node || stages_.back().rows != site.node->rows) {
      Stage& stage = open_stage(site);
      stage.product_node = input.node;
      stage.product_input = site.inputs[0];
      stage.row_ops.emplace_back([this, &stage, width = static_cast<size_t>(input.width)](int row, int) {
        const int rows = static_cast<int>(tokens_of(stage.rows).size());
        multiplier_.round_row(stage.roundings, {stage.product_input[row], width}, row, rows);
      });
    }
    Stage& stage = stages_.back();
    stage.roundings.include(product.weights->matrix.type);
    if (product.up != nullptr) stage.roundings.include(product.up->matrix.type);
    product.result = site.result;
    stage.products.push_back(product);
  }

  void run_products(Stage& stage, int rows) {
    for (Product& product : stage.products) product.tokens = rows;
    multiplier_.run(stage.products, stage.product_input, rows);
  }

  const Weights* multiplied(const Linear& op) { return &weights_.add(op.weight, WeightStore::Use::kProduct); }

  void compile(const Linear& op, const Site& site) { add_product(site, {.weights = multiplied(op), .bias = op.bias}); }

  void compile(const GatedLinear& op, const Site& site) {
    add_product(site, {.weights = multiplied(op.gate),
                       .bias = op.gate.bias,
                       .up = multiplied(op.up),
                       .up_bias = op.up.bias,
                       .activation = op.activation});
  }

  void compile(const Experts& op, const Site& site) {
    open_stage(site).finish = [this, site, weights = ExpertWeights(op, weights_)] {
      mixer_.run(
          {&weights, static_cast<int>(tokens_of(site.node->rows).size()), site.inputs[0], site.inputs[1], site.result});
    };
  }

  void compile(const Attend& op, const Site& site) {
    const PlacedTrack& placed = tracks_[op.track];
    open_stage(site).finish = [this, site, &op, &placed] {
      attention_.attend({.op = &op,
                         .placed = &placed,
                         .heads = site.width / placed.track.value_width,
                         .step = step_,
                         .tokens = tokens_of(site.node->rows),
                         .queries = site.inputs[0],
                         .result = site.result});
    };
  }

  void compile(const Store& op, const Site& site) {
    add_row_op(site, [this, site, &placed = tracks_[op.track]](int row, int thread) {
      attention_.store(placed, *step_, row, {site.inputs[0][row], site.inputs[1][row]}, thread);
    });
  }

  void compile(const Lookup& op, const Site& site) {
    const Weights& table = weights_.add(op.table, WeightStore::Use::kLookup);
    const FloatRows scratch = buffers_.emplace_back(workers_.pool.size(), site.width).rows();
    add_row_op(site, [this, site, scratch, &op, &table](int row, int thread) {
      const StepToken& token = token_of(site, row);
      table.read_row(op.key == Lookup::Key::kToken ? token.id : token.position, site.result[row], scratch[thread]);
    });
  }

  void compile(const Add& /*op*/, const Site& site) {
    add_row_op(site, [this, site](int row, int) {
      kernels().add(site.inputs[0][row], site.inputs[1][row], site.result[row], site.width);
    });
  }

  void compile(const Norm& op, const Site& site) {
    add_row_op(site, [this, site, &op](int row, int) {
      for (int at = 0; at < site.width; at += static_cast<int>(op.weight.size())) {
        kernels().norm(op, site.inputs[0][row] + at, site.result[row] + at);
      }
    });
  }

  void compile(const Activate& op, const Site& site) {
    add_row_op(site, [this, site, &op](int row, int) {
      kernels().activate(op.activation, site.inputs[0][row], nullptr, site.result[row], site.width);
    });
  }

  void compile(const RopeAngles& op, const Site& site) {
    add_row_op(site, [this, site, &op](int row, int) {
      const size_t pairs = op.frequencies.size();
      for (size_t pair = 0; pair < pairs; ++pair) {
        // The angle is rounded to a float, as it was in training.
        const double angle = static_cast<float>(token_of(site, row).position) * op.frequencies[pair];
        site.result[row][pair] = static_cast<float>(std::cos(angle)) * op.magnitude;
        site.result[row][pairs + pair] = static_cast<float>(std::sin(angle)) * op.magnitude;
      }
    });
  }

  void compile(const Rope& op, const Site& site) {
    add_row_op(site, [this, site, &op, rotated = site.node->inputs[1].width](int row, int) {
      for (int at = 0; at < site.width; at += op.head_width) {
        const float* head = site.inputs[0][row] + at;
        kernels().rotate(op.pairing, site.inputs[1][row], rotated / 2, head, site.result[row] + at);
        std::copy(head + rotated, head + op.head_width, site.result[row] + at + rotated);
      }
    });
  }

  void compile(const ScaleByPosition& op, const Site& site) {
    add_row_op(site, [this, site, &op](int row, int) {
      const int periods = token_of(site, row).position / op.period;
      const auto factor = static_cast<float>(1 + op.beta * std::log1p(periods));
      kernels().scale(site.inputs[0][row], factor, site.result[row], site.width);
    });
  }

  void compile(const SelectOutputs& /*op*/, const Site& site) {
    add_row_op(site, [this, site](int row, int) {
      std::copy_n(site.inputs[0][step_->outputs[row]], site.width, site.result[row]);
    });
  }

  Workers workers_;
  ScratchLayout layout_;
  WeightStore weights_;
  Multiplier multiplier_;
  Attention attention_;
  ExpertMixer mixer_;
  std::vector<FloatBuffer> buffers_;
  std::vector<PlacedTrack> tracks_;
  std::deque<Stage> stages_;
  std::vector<int> all_tokens_;  // 0, 1, 2...
  FloatRows output_;
  const Step* step_ = nullptr;
};

}  // namespace

std::unique_ptr<Device> make_device(const Plan& plan, const DeviceOptions& options) {
  return std::make_unique<CpuDevice>(plan, options);
}

size_t scratch_bytes(const Plan& plan, StepLimits limits) { return ScratchLayout(plan, limits).bytes(); }

}  // namespace khipu::cpu
