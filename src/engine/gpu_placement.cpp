#include "engine/gpu_placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "base/bytes.h"
#include "base/log.h"
#include "compute/cuda/library.h"
#include "compute/cuda/support.h"
#include "compute/placement.h"
#include "memory/digest.h"
#include "models/model.h"

namespace khipu {
namespace {

// Left free for the driver's graphs and for other programs, as llama.cpp's --fit does.
constexpr size_t kMarginBytes = kGiB;
constexpr size_t kLeastShareOfMargin = 16;  // of a small card
constexpr size_t kShareOfSpare = 16;
// Of context, that the layers must leave room for: when their number is given, and when it is chosen.
constexpr int kLeastTokens = 3 * kPageRows, kLeastFittedTokens = 4096;

// Each has all its free memory but the margin as its room.
std::vector<GpuShare> chosen_gpus(const GpuWishes& wishes) {
  const auto& all = cuda::find_gpus().all;
  std::vector<size_t> indices(wishes.devices ? 0 : all.size());
  std::iota(indices.begin(), indices.end(), 0);
  for (const std::string& name : wishes.devices.value_or(std::vector<std::string>())) {
    const size_t index = cuda::gpu_index(name);
    if (std::ranges::count(indices, index) > 0) fail("the device {} is named twice", name);
    indices.push_back(index);
  }
  if (wishes.only_device) {
    if (*wishes.only_device >= std::ssize(indices))
      fail("the main GPU is number {}, but there are only {}", *wishes.only_device, indices.size());
    indices = {indices[*wishes.only_device]};
  }
  std::vector<GpuShare> gpus;
  for (const size_t index : indices) {
    const size_t free = all[index]->free_bytes();
    size_t margin = std::min(kMarginBytes, all[index]->properties().total_bytes / kLeastShareOfMargin);
    if (!wishes.margins.empty()) margin = wishes.margins[std::min(gpus.size(), wishes.margins.size() - 1)];
    gpus.push_back({all[index].get(), cuda::gpu_name(index), free - std::min(margin, free)});
  }
  return gpus;
}

// Of "blk.7.ffn_up.weight" or "enc.blk.7.ffn_up.weight".
std::optional<int> layer_in(const std::string& name) {
  const size_t at = name.find("blk.");
  if (at == std::string::npos) return std::nullopt;
  return static_cast<int>(std::clamp<long>(std::strtol(&name[at + 4], nullptr, 10), 0, GpuWishes::kAllLayers));
}

// How much goes to the GPUs.
struct Amount {
  int layers = 0;
  int cpu_expert_layers = 0;
};

class Fitter {
 public:
  Fitter(const Model& model, const ContextOptions& options)
      : model_(model), options_(options), wishes_(options.gpus), gpus_(chosen_gpus(wishes_)) {
    options_.context_length = std::clamp(model.context_length(), kLeastTokens, kLeastFittedTokens);
    options_.weights = nullptr;
    for (const GgufTensor& tensor : model.file().tensors()) {
      const std::optional<int> layer = layer_in(tensor.name);
      add_tensor(tensor, layer);
      layers_ = std::max(layers_, layer.value_or(-1) + 2);
    }
    // A drafter goes with the output.
    for (const GgufFile& file : model.attached_files()) {
      for (const GgufTensor& tensor : file.tensors()) add_tensor(tensor, GpuWishes::kAllLayers);
    }
  }

  Network place() const {
    const int wanted = wishes_.layers.value_or(GpuWishes::kAsManyAsFit);
    const Amount amount = wanted < 0 ? most_that_fits() : Amount{std::min(wanted, layers_), wishes_.cpu_expert_layers};
    Network network = placed(amount);
    const ContextSize size = measure(network);
    log_info("{} of {} layers on the GPU{}", amount.layers, layers_,
             amount.cpu_expert_layers == 0 ? ""
                                           : fmt::format(", and the experts of the first {} on the CPU",
                                                         std::min(amount.cpu_expert_layers, layers_ - 1)));
    for (size_t index = 0; index < gpus_.size(); ++index) {
      GpuShare& share = network.gpus[index];
      const Devices::GpuUse& use = size.gpus[index];
      const size_t needed = needed_for(kLeastTokens, use);
      if (needed > share.room) {
        fail(
            "{} has room for {}, and its part of the model needs {}; put fewer layers on it with -ngl, or as many as "
            "fit with -ngl auto",
            share.name, format_bytes(share.room), format_bytes(needed));
      }
      share.room -= use.weights + use.scratch;
      share.spare = share.room / kShareOfSpare;
      log_info("{}, {}: weights {}, scratch {}, and up to {} of rows and states", share.name,
               share.gpu->properties().name, format_bytes(use.weights), format_bytes(use.scratch),
               format_bytes(share.room));
      share.room -= share.spare;
    }
    return network;
  }

 private:
  struct Tensor {
    size_t bytes = 0;
    std::optional<int> layer, forced_home;
  };

  // With room for one request of so many tokens, as the scheduler counts it: a last page and a state may be copied, and
  // another of each outweighs the tree's nodes.
  size_t needed_for(int tokens, const Devices::GpuUse& use) const {
    const MemoryLayout& layout = model_.network().memory;
    size_t rows =
        sequence_bytes(layout, {}, tokens) + passing_bytes(layout, options_.step_tokens) + 2 * layout.state_bytes;
    for (int table = 0; table < std::ssize(layout.tables); ++table) {
      rows += (table < kFirstSequenceTable ? divide_up(tokens, kPageRows) : 2) * layout.tables[table].page_bytes;
    }
    return use.weights + use.scratch +
           static_cast<size_t>(use.greatest_share * rows * kShareOfSpare / (kShareOfSpare - 1));
  }

  void add_tensor(const GgufTensor& tensor, std::optional<int> layer) {
    const auto rule =
        std::ranges::find_if(wishes_.rules, [&](const GpuWishes::Rule& each) { return each.matches(tensor.name); });
    tensors_[tensor.bytes.data()] = {
        tensor.bytes.size(), layer,
        rule == wishes_.rules.end() ? std::nullopt : std::optional(home_named(rule->device))};
  }

  int home_named(const std::string& name) const {
    const auto found = std::ranges::find(gpus_, name, &GpuShare::name);
    if (found == gpus_.end() && name != "CPU")
      fail("a tensor is to go to \"{}\", which is neither CPU nor a GPU in use", name);
    return found == gpus_.end() ? kCpuHome : static_cast<int>(found - gpus_.begin()) + 1;
  }

  // A matrix may be some rows of a tensor, or be made at load and lie in none.
  Tensor tensor_of(const Matrix& matrix) const {
    const auto found = tensors_.lower_bound(matrix.data);
    return found != tensors_.end() && std::less<>()(matrix.data, found->first + found->second.bytes) ? found->second
                                                                                                     : Tensor{};
  }

  Network placed(Amount amount) const {
    std::vector<double> ends;
    for (size_t index = 0; index < gpus_.size(); ++index) {
      const double given = index < wishes_.shares.size() ? wishes_.shares[index] : 0;
      ends.push_back((ends.empty() ? 0 : ends.back()) +
                     (wishes_.shares.empty() || gpus_.size() == 1 ? gpus_[index].room + 1.0 : given));
    }
    if (ends.back() == 0) fail("the split gives none of the {} GPUs any layer", gpus_.size());
    std::vector<int> homes(layers_ - amount.layers, kCpuHome);
    for (int layer = 0; layer < amount.layers; ++layer) {
      homes.push_back(
          static_cast<int>(std::ranges::upper_bound(ends, ends.back() * layer / amount.layers) - ends.begin()) + 1);
    }
    Network network = model_.network();
    network.gpus = gpus_;
    return khipu::place(std::move(network),
                        {.layer_homes = homes,
                         .layer_of = [this](const Matrix& matrix) { return tensor_of(matrix).layer; },
                         .forced_home = [this](const Matrix& matrix) { return tensor_of(matrix).forced_home; },
                         .cpu_expert_layers = amount.cpu_expert_layers,
                         .memory_on_cpu = !wishes_.offload_memory});
  }

  // An encoder's scratch grows with the context's length.
  ContextSize measure(const Network& network) const {
    ContextOptions whole = options_;
    whole.context_length = model_.context_length();
    return Context::measure(network, whole);
  }

  bool fits(Amount amount) const {
    const Network network = placed(amount);
    const ContextSize size = measure(network);
    for (size_t index = 0; index < gpus_.size(); ++index) {
      if (needed_for(options_.context_length, size.gpus[index]) > gpus_[index].room) return false;
    }
    return true;
  }

  // Experts leave first, since a token reads few of their bytes. Whole layers follow.
  Amount most_that_fits() const {
    std::vector<Amount> amounts = {{layers_, wishes_.cpu_expert_layers}};
    const bool has_experts = std::ranges::any_of(model_.network().main().nodes,
                                                 [](const Node& node) { return op_if<Experts>(node.op) != nullptr; });
    while (has_experts && amounts.back().cpu_expert_layers < layers_ - 1)
      amounts.push_back({layers_, amounts.back().cpu_expert_layers + 1});
    while (amounts.back().layers > 0) amounts.push_back({amounts.back().layers - 1, amounts.back().cpu_expert_layers});
    return *std::partition_point(amounts.begin(), amounts.end() - 1, [&](Amount amount) { return !fits(amount); });
  }

  const Model& model_;
  ContextOptions options_;
  const GpuWishes& wishes_;
  std::vector<GpuShare> gpus_;
  std::map<const std::byte*, Tensor, std::greater<>> tensors_;
  int layers_ = 1;  // with the output
};

}  // namespace

Network place_model(const Model& model, const ContextOptions& options) {
  const GpuWishes& wishes = options.gpus;
  const bool forces =
      std::ranges::any_of(wishes.rules, [](const GpuWishes::Rule& rule) { return rule.device != "CPU"; });
  const bool wants_layers = wishes.layers ? *wishes.layers != 0 : wishes.devices.has_value();
  if ((!wants_layers && !forces) || (wishes.devices && wishes.devices->empty())) return model.network();
  if (const cuda::FoundGpus& found = cuda::find_gpus(); found.all.empty()) {
    const char* flag = wishes.layers > 0 ? "-ngl" : wishes.devices ? "-dev" : forces ? "-ot" : nullptr;
    if (flag != nullptr) log_warning("{} has no effect, and everything runs on the CPU: {}", flag, found.why_none);
    return model.network();
  }
  return Fitter(model, options).place();
}

size_t passing_bytes(const MemoryLayout& layout, int step_tokens) {
  size_t bytes = 0;
  for (const Table& table : layout.tables)
    bytes += table.keeps_all() ? 0 : divide_up(step_tokens, kPageRows) * table.page_bytes;
  return bytes;
}

std::optional<uint64_t> placement_digest(const Network& network) {
  std::string text;
  for_plans(network, [&](const Plan& plan) {
    for (size_t index = 0; index < plan.nodes.size(); ++index) {
      if (plan.nodes[index].home == kCpuHome) continue;
      const cuda::GpuProperties& gpu = network.gpus[plan.nodes[index].home - 1].gpu->properties();
      text += fmt::format("{} on {} {} {};", index, gpu.name, gpu.capability, gpu.shared_bytes);
    }
    text += text.empty() ? "" : "\n";
  });
  return text.empty() ? std::nullopt
                      : std::optional(digest_bytes(std::as_bytes(std::span(text)), cuda::kArithmeticVersion));
}

}  // namespace khipu
