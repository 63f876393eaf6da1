// A GPU's part of a plan, as stages. A stage is one launch for a chain of work on single rows, and then products or
// other launches. A segment's stages are replayed as one graph. compile/ has a function for each op.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <set>

#include "compute/cuda/products.h"
#include "compute/cuda/recurrences.h"
#include "compute/cuda/row_chain.h"
#include "compute/site.h"

namespace khipu::cuda {

// Memory that lasts for one op, and that all ops share.
enum class Temporary { kHalves, kRowFactors, kNarrowed, kFirst, kSecond, kThird, kNumbers };

class Program final : public DevicePart {
 public:
  Program(const Plan& plan, StepLimits limits, Home& home);

  void prepare(const Step& step) override;
  void run_segment(int segment) override;
  void keep_drafts(std::span<const int> counts) override { recurrences_.keep_drafts(counts); }
  void repack(double /*share*/) override {}
  size_t scratch_bytes() const override { return 0; }

  // For compiling.
  using Job = std::function<void(Launches& launches, StepSize size)>;
  // Work that touches only its own row of the site's buffers.
  void add_row_work(const Site& site, const RowWork& work);
  // Starts a new chain, which sees all that other rows have done. It takes `per_token` rows for each token, which are
  // listed in `rows` unless that is null.
  void start_chain(const Site& site, int per_token = 1, const int* rows = nullptr);
  // Adds to that chain.
  void add_to_chain(const RowWork& work, bool read_once = false) {
    stages_.back().chain.links.push_back({work, read_once});
  }
  // A product of the site's first input.
  void add_product(const Site& site, const Product::Factor& factor, FloatRows result, Gating gating = {});
  // Launches that start when the work before has ended.
  void add_job(const Site& site, Job job);
  // For a job that can round its own result. The place is filled if products read that straight after it.
  const RoundedRows& offer_rounding(const Site& site);
  // The work that rounds `parts` runs of `columns` for the site's products, in up to `rows` rows.
  RoundWork rounding(const Site& site, FloatRows input, int rows, int columns, int parts = 1);

  template <class Item>
  Item* temporary(Temporary slot, size_t count) {
    return reinterpret_cast<Item*>(temporary_bytes(slot, count * sizeof(Item)));
  }
  FloatRows temporary_rows(Temporary slot, size_t rows, size_t width) {
    return {temporary<float>(slot, rows * Arena::stride_for(width)), Arena::stride_for(width)};
  }

  int most_rows(const Site& site) const { return limits_.most(site.node->rows); }
  const Adapters* adapters() const { return plan_.adapters.get(); }
  const Track& track(int index) const { return plan_.tracks[index]; }
  TrackView track_view(int index) const;
  const GpuProperties& gpu() const { return home_.share.gpu->properties(); }
  Arena& scratch() { return home_.scratch; }
  Weights& weights() { return home_.weights; }
  StepTables& tables() { return tables_; }
  Recurrences& recurrences() { return recurrences_; }

 private:
  struct Stage {
    Rows rows = Rows::kAll;
    int segment = 0;
    RowChain chain;
    int chain_node = -1;  // that its last link computes
    std::vector<Product> products;
    int product_node = -1;  // their input
    std::set<const Node*> multiplying;
    std::optional<RoundedRows> rounded;
    Job job;
    int offering_node = -1;
    RoundedRows offered;

    bool suits(const Node& node) const { return rows == node.rows && segment == node.segment; }
  };
  struct GraphKey {
    int tokens, outputs, sequences;
    bool hidden_only;

    auto operator<=>(const GraphKey&) const = default;
  };

  // For each segment; null where it has nothing to do.
  using Graphs = std::vector<std::unique_ptr<Graph>>;

  int node_of(const Site& site) const { return static_cast<int>(site.node - plan_.nodes.data()); }
  Stage& open_stage(const Site& site);
  RoundedRows round_input(const Site& site);
  std::byte* temporary_bytes(Temporary slot, size_t bytes);
  void close(Stage& stage);
  Graphs make_graphs(const GraphKey& key) const;

  const Plan& plan_;
  const StepLimits limits_;
  Home& home_;
  StepTables tables_;
  Recurrences recurrences_;
  std::vector<Site> sites_;
  std::vector<size_t> readers_;  // of each node
  std::map<Temporary, std::span<std::byte>> temporaries_;
  std::deque<Stage> stages_;
  size_t hidden_stages_ = 0;  // those that give the hidden states
  std::map<GraphKey, Graphs> graphs_;
  const Graphs* prepared_ = nullptr;
};

#define KHIPU_DECLARE_COMPILE(Name) void compile(Program& program, const Name& op, const Site& site);
KHIPU_ALL_OPS(KHIPU_DECLARE_COMPILE)
#undef KHIPU_DECLARE_COMPILE

}  // namespace khipu::cuda
