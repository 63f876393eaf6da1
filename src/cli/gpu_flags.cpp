#include "cli/gpu_flags.h"

#include <algorithm>
#include <regex>

#include "base/bytes.h"
#include "base/log.h"
#include "base/machine.h"
#include "compute/cpu/limits.h"
#include "compute/cuda/library.h"

namespace khipu {
namespace {

// The matcher recurses once for each character of a pattern or a name.
constexpr size_t kLongestPattern = 4096, kLongestName = 256;

// llama-bench puts slashes where the other programs put commas.
std::vector<std::string> items_of(std::string text) {
  std::ranges::replace(text, '/', ',');
  return split_list(text);
}

// llama.cpp also spells these -1 and -2.
int parse_layers(const std::string& text) {
  const int layers = text == "auto" ? -1 : text == "all" ? -2 : parse_as<int>(text);
  return layers < -1 ? GpuWishes::kAllLayers : layers;
}

// A faulty rule is an error only once a GPU is in use: without one, a command line runs as it would without the rule.
GpuWishes::Rule parse_rule(const std::string& text) try {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) fail("expected PATTERN=DEVICE");
  if (equals > kLongestPattern) fail("a pattern may have at most {} characters", kLongestPattern);
  const auto matches = [pattern = std::regex(text.substr(0, equals))](const std::string& name) {
    return std::regex_search(name.substr(0, kLongestName), pattern);
  };
  return {matches, text.substr(equals + 1)};
} catch (const std::runtime_error& faulty) {
  const std::string message = fmt::format("-ot {}: {}", text, faulty.what());
  return {[message](const std::string& /*name*/) -> bool { throw Error(message); }};
}

[[noreturn]] void list_devices() {
  fmt::print("Available devices:\n  CPU: {} ({}, {} threads, {} free)\n", cpu::processor_name(),
             cpu::instruction_set_name(), default_thread_count(), format_bytes(available_memory()));
  const cuda::FoundGpus& found = cuda::find_gpus();
  for (size_t index = 0; const auto& gpu : found.all) {
    fmt::print("  {}: {} ({} MiB, {} MiB free)\n", cuda::gpu_name(index++), gpu->properties().name,
               gpu->properties().total_bytes / kMiB, gpu->free_bytes() / kMiB);
  }
  if (found.all.empty()) log_info("there is no GPU: {}", found.why_none);
  throw HelpShown();
}

}  // namespace

void add_gpu_flags(Flags& flags, GpuWishes& wishes) {
  flags.group("GPU");
  flags.add_setter({"-ngl,--gpu-layers,--n-gpu-layers", "N|auto|all", "layers on the GPU; auto takes as many as fit",
                    "LLAMA_ARG_N_GPU_LAYERS", "0, or auto with -dev"},
                   [&wishes](const std::string& text) { wishes.layers = parse_layers(text); });
  flags.add_setter(
      {"-dev,--device", "LIST", "the GPUs to use, such as CUDA0,CUDA1, or none", "LLAMA_ARG_DEVICE", "all"},
      [&wishes](const std::string& text) {
        wishes.devices = text == "none" ? std::vector<std::string>() : items_of(text);
        if (text == "auto") wishes.devices.reset();
      });
  flags.add_setter({"--list-devices", "", "print what models can run on, and exit"},
                   [](const std::string& /*on*/) { list_devices(); });
  flags.add_setter({"-ts,--tensor-split", "A,B,...", "each GPU's share of the layers", "LLAMA_ARG_TENSOR_SPLIT",
                    "as their free memory"},
                   [&wishes](const std::string& text) {
                     wishes.shares.clear();
                     for (const std::string& item : items_of(text)) {
                       const double share = wishes.shares.emplace_back(parse_as<double>(item));
                       if (share < 0 || share > 1e15) fail("expected a share from 0 to 1e15, found {}", item);
                     }
                     if (std::ranges::all_of(wishes.shares, [](double share) { return share == 0; }))
                       wishes.shares.clear();
                   });
  flags.add_setter({"-fitt,--fit-target", "MIB,...", "what to leave free on each GPU", "LLAMA_ARG_FIT_TARGET",
                    "1024, or a sixteenth of a small one"},
                   [&wishes](const std::string& text) {
                     wishes.margins.clear();
                     for (const std::string& item : items_of(text))
                       wishes.margins.push_back(std::max(parse_as<int>(item), 0) * kMiB);
                   });

  // The main GPU counts only where there is no split, in whichever order the two flags come.
  const auto main_gpu = std::make_shared<int>(0);
  flags.add_setter({"-sm,--split-mode", "none|layer", "none uses only the GPU of -mg", "LLAMA_ARG_SPLIT_MODE", "layer"},
                   [&wishes, main_gpu](const std::string& text) {
                     const size_t mode = parse_choice(text, {"none", "layer", "row", "tensor"});
                     if (mode > 1) log_warning("-sm {} has no effect: GPUs share a model by layers", text);
                     wishes.only_device = mode == 0 ? std::optional(*main_gpu) : std::nullopt;
                   });
  flags.add_setter({"-mg,--main-gpu", "N", "the GPU for -sm none", "LLAMA_ARG_MAIN_GPU", "0"},
                   [&wishes, main_gpu](const std::string& text) {
                     *main_gpu = std::max(parse_as<int>(text), 0);
                     if (wishes.only_device) wishes.only_device = *main_gpu;
                   });

  flags.add_setter({"-cmoe,--cpu-moe", "", "keep all experts on the CPU", "LLAMA_ARG_CPU_MOE"},
                   [&wishes](const std::string& on) {
                     if (parse_as<bool>(on)) wishes.cpu_expert_layers = GpuWishes::kAllLayers;
                   });
  flags.add_setter(
      {"-ncmoe,--n-cpu-moe", "N", "keep the experts of the first N layers on the CPU", "LLAMA_ARG_N_CPU_MOE"},
      [&wishes](const std::string& text) { wishes.cpu_expert_layers = std::max(parse_as<int>(text), 0); });
  if (!flags.knows("-nkvo")) {
    flags.add({"-kvo,--kv-offload,!-nkvo,!--no-kv-offload", "", "keep a layer's rows and states on its GPU",
               "LLAMA_ARG_KV_OFFLOAD", "on"},
              wishes.offload_memory);
  }
  flags.add_setter(
      {"-ot,--override-tensor", "PATTERN=DEVICE,...",
       "run the ops whose tensors match a regular expression on CPU, CUDA0...", "LLAMA_ARG_OVERRIDE_TENSOR"},
      [&wishes](std::string text) {
        std::ranges::replace(text, ';', ',');
        for (const std::string& rule : split_list(text)) wishes.rules.push_back(parse_rule(rule));
      });
}

}  // namespace khipu
