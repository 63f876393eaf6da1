#include "compute/cuda/program.h"

#include <bit>

namespace khipu::cuda {
namespace {

// The graphs for each take the GPU's memory too.
constexpr size_t kMaxStepSizes = 64;

int rounded_count(size_t count, int most) {
  return count == 0 ? 0 : std::min(static_cast<int>(std::bit_ceil(count)), most);
}

}  // namespace

Program::Program(const Plan& plan, StepLimits limits, Home& home)
    : plan_(plan), limits_(limits), home_(home), tables_(home, limits), recurrences_(home, tables_, limits) {
  sites_ = place_sites(plan, [&](const Site& site) { return scratch().allocate_rows(most_rows(site), site.width); });
  readers_.resize(sites_.size());
  for (const Node& node : plan.nodes) {
    for (const Value& input : node.inputs) ++readers_[input.node];
  }
  for (const Site& site : sites_) {
    std::visit([&](const auto& op) { compile(*this, *op, site); }, site.node->op);
    if (&site == &sites_[plan.hidden]) hidden_stages_ = stages_.size();
  }
  for (Stage& stage : stages_) close(stage);
  if (!scratch().only_counts()) recurrences_.make_replay();
}

// A slot that grows leaves its old memory to the ops that have it. Layers repeat, so that happens only in the first
// few.
std::byte* Program::temporary_bytes(Temporary slot, size_t bytes) {
  std::span<std::byte>& memory = temporaries_[slot];
  // Tiled products copy the rest of a last tile of tokens too, and a sanitizer would report that it was never written.
  if (memory.size() < bytes)
    memory = {slot == Temporary::kHalves ? scratch().allocate_zeros(bytes) : scratch().allocate(bytes), bytes};
  return memory.data();
}

TrackView Program::track_view(int index) const {
  const Track& own = track(index);
  return {.offset = home_.pages.offset_in_part(own.table, own.page_offset),
          .head_bytes = own.head_bytes(),
          .head_key_bytes = own.head_key_bytes(),
          .key_bytes = static_cast<int>(own.key_bytes()),
          .value_bytes = static_cast<int>(own.value_bytes()),
          .heads = own.heads,
          .key_width = own.key_width,
          .value_width = own.value_width,
          .key_type = own.key_type,
          .value_type = own.values_in_keys ? own.key_type : own.value_type,
          .stride = own.stride,
          .values_in_keys = own.values_in_keys};
}

void Program::start_chain(const Site& site, int per_token, const int* rows) {
  stages_.push_back({site.node->rows, site.node->segment, RowChain({tables_.count(site.node->rows), per_token, rows})});
}

Program::Stage& Program::open_stage(const Site& site) {
  const auto is_open = [&](const Stage& stage) {
    return stage.suits(*site.node) && stage.products.empty() && !stage.job &&
           stage.chain.links.size() < RowsTask::kMaxWork;
  };
  if (stages_.size() == hidden_stages_ || !is_open(stages_.back())) start_chain(site);
  return stages_.back();
}

void Program::add_row_work(const Site& site, const RowWork& work) {
  open_stage(site).chain_node = node_of(site);
  // An adapter reads a product's input a second time.
  add_to_chain(work, readers_[node_of(site)] == 1 && adapters() == nullptr);
}

void Program::add_job(const Site& site, Job job) { open_stage(site).job = std::move(job); }

const RoundedRows& Program::offer_rounding(const Site& site) {
  Stage& stage = open_stage(site);
  stage.offering_node = node_of(site);
  return stage.offered;
}

RoundWork Program::rounding(const Site& site, FloatRows input, int rows, int columns, int parts) {
  const int part_rows = round_up(rows, kTileTokens);
  const size_t all_rows = static_cast<size_t>(parts) * part_rows;
  const RoundedRows result{temporary_bytes(Temporary::kHalves, all_rows * round_up(columns, kStepColumns) * 2),
                           temporary<float>(Temporary::kRowFactors, all_rows), static_cast<int>(all_rows / kTileTokens),
                           tables_.count(site.node->rows)};
  return {input, columns, parts, result, part_rows};
}

RoundedRows Program::round_input(const Site& site) {
  const Value input = site.node->inputs[0];
  const RoundWork work = rounding(site, site.inputs[0], most_rows(site), input.width);
  Stage* before = stages_.size() > 1 && stages_.back().chain.links.empty() ? &stages_.end()[-2] : nullptr;
  if (before != nullptr && before->offering_node == input.node) return before->offered = work.result;
  add_to_chain(work);
  return work.result;
}

void Program::add_product(const Site& site, const Product::Factor& factor, FloatRows result, Gating gating) {
  const Value input = site.node->inputs[0];
  if (stages_.empty() || stages_.back().product_node != input.node || !stages_.back().suits(*site.node)) {
    open_stage(site).product_node = input.node;
  }
  Stage& stage = stages_.back();
  stage.multiplying.insert(site.node);
  Product& product =
      stage.products.emplace_back(Product{{factor}, {.input = site.inputs[0], .result = result}, gating});
  if (product.reads_floats()) return;
  if (!stage.rounded) stage.rounded = round_input(site);
  product.ends.rounded = *stage.rounded;
}

void Program::close(Stage& stage) {
  std::vector<RowChain::Link>& links = stage.chain.links;
  // However many products there are, they may all read it through the one link that rounds it.
  if (stage.rounded && links.size() > 1 && stage.chain_node == stage.product_node) {
    links.end()[-2].read_once = readers_[stage.product_node] == stage.multiplying.size() && adapters() == nullptr &&
                                std::ranges::none_of(stage.products, &Product::reads_floats);
  }
  stage.chain.close(scratch());
  if (stage.products.empty()) return;
  stage.job = [count = stage.chain.choice().tokens,
               all = ProductLaunches(*this, stage.products, stage.rows, limits_.most(stage.rows))](
                  Launches& launches, StepSize size) { all.add_to(launches, count, size.rows); };
}

Program::Graphs Program::make_graphs(const GraphKey& key) const {
  std::vector<Launches> segments(stages_.back().segment + 1, Launches(*home_.share.gpu));
  for (size_t index = 0; index < stages_.size(); ++index) {
    const Stage& stage = stages_[index];
    const int rows = stage.rows == Rows::kAll ? key.tokens : key.outputs;
    // Stages for all rows are there for memory's sake, wherever they stand.
    const bool is_unwanted = key.hidden_only && index >= hidden_stages_ && stage.rows == Rows::kOutputs;
    if (rows == 0 || is_unwanted) continue;
    Launches& launches = segments[stage.segment];
    stage.chain.add_to(launches, rows);
    if (stage.job) stage.job(launches, {rows, key.sequences});
  }
  Graphs graphs;
  for (const Launches& launches : segments) graphs.push_back(launches.make_graph());
  return graphs;
}

void Program::prepare(const Step& step) {
  tables_.send(step);
  const GraphKey key{rounded_count(step.tokens.size(), limits_.tokens),
                     rounded_count(step.outputs.size(), limits_.outputs),
                     rounded_count(step.sequences.size(), limits_.tokens), step.hidden_only};
  if (!graphs_.contains(key)) {
    if (graphs_.size() == kMaxStepSizes) graphs_.clear();
    graphs_.emplace(key, make_graphs(key));
  }
  prepared_ = &graphs_.at(key);
}

void Program::run_segment(int segment) {
  if (!(*prepared_)[segment]) return;
  (*prepared_)[segment]->start();
  home_.share.gpu->finish();
}

std::unique_ptr<DevicePart> make_part(const Plan& plan, StepLimits limits, Home& home) {
  return std::make_unique<Program>(plan, limits, home);
}

}  // namespace khipu::cuda
