#include "compute/devices.h"

#include <deque>

#include "base/bytes.h"
#include "base/error.h"
#include "compute/cuda/home.h"
#include "compute/cuda/mirrored_pages.h"
#include "compute/split_plan.h"

namespace khipu {
namespace {

class SplitDevice final : public Device {
 public:
  SplitDevice(const Plan& plan, const cpu::DeviceOptions& options, std::deque<cuda::Home>& gpus, bool counts)
      : split_(plan, [&](const Node& node) {
          const size_t stride = round_up(node.width, 16),
                       bytes = options.limits.most(node.rows) * stride * sizeof(float);
          pinned_bytes_ += bytes;
          if (counts) return FloatRows{};
          pinned_.push_back(gpus[0].share.gpu->allocate_pinned(bytes));
          return FloatRows{reinterpret_cast<float*>(pinned_.back().get()), stride};
        }) {
    for (const auto& [home, part] : split_.parts) {
      parts_[home] =
          home == kCpuHome ? cpu::make_part(part, options) : cuda::make_part(part, options.limits, gpus[home - 1]);
    }
  }

  StepResult run(const Step& step) override {
    for (const auto& [home, part] : parts_) part->prepare(step);
    for (const SplitPlan::Turn& turn : split_.turns) parts_.at(turn.home)->run_segment(turn.segment);
    return {split_.output, split_.hidden};
  }

  void keep_drafts(std::span<const int> counts) override {
    for (const auto& [home, part] : parts_) part->keep_drafts(counts);
  }
  void repack(double share) override {
    for (const auto& [home, part] : parts_) part->repack(share);
  }
  size_t scratch_bytes() const override {
    size_t bytes = pinned_bytes_;
    for (const auto& [home, part] : parts_) bytes += part->scratch_bytes();
    return bytes;
  }

 private:
  std::vector<std::shared_ptr<std::byte>> pinned_;
  size_t pinned_bytes_ = 0;
  SplitPlan split_;
  std::map<int, std::unique_ptr<DevicePart>> parts_;
};

}  // namespace

struct Devices::State {
  bool counts = false;
  std::deque<cuda::Home> gpus;
  std::shared_ptr<PageKeeper> keeper = std::make_shared<PageKeeper>();
};

Devices::Devices(const Network& network, Mode mode) : state_(std::make_unique<State>()) {
  state_->counts = mode == Mode::kOnlyCount;
  if (network.gpus.empty()) return;
  const auto pages = std::make_shared<cuda::MirroredPages>(network);
  state_->keeper = pages;
  for (size_t gpu = 0; gpu < network.gpus.size(); ++gpu)
    state_->gpus.emplace_back(network.gpus[gpu], pages->mirror(gpu), state_->counts);
}

Devices::~Devices() = default;

std::unique_ptr<Device> Devices::make(const Plan& plan, const cpu::DeviceOptions& given) {
  cpu::DeviceOptions options = given;
  options.only_counts = state_->counts;
  const bool on_cpu = std::ranges::all_of(plan.nodes, [](const Node& node) { return node.home == kCpuHome; });
  return on_cpu ? cpu::make_device(plan, options)
                : std::make_unique<SplitDevice>(plan, options, state_->gpus, state_->counts);
}

const std::shared_ptr<PageKeeper>& Devices::page_keeper() const { return state_->keeper; }

std::vector<Devices::GpuUse> Devices::gpu_use() const {
  std::vector<GpuUse> uses;
  for (const cuda::Home& home : state_->gpus) {
    const auto [least, greatest] = home.pages.shares();
    uses.push_back({home.weights.bytes(), home.scratch.bytes(), greatest, least});
  }
  return uses;
}

}  // namespace khipu
