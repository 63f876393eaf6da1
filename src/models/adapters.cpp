#include "models/adapters.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/printable.h"

namespace khipu {
namespace {

constexpr std::string_view kDown = ".lora_a";
constexpr std::string_view kUp = ".lora_b";

void check_keys(const GgufFile& file, const GgufFile& model) {
  const Settings keys(file.metadata(), "");
  if (keys.text_or("general.type", "") != "adapter") {
    fail("{} is no adapter. Make one with llama.cpp's convert_lora_to_gguf.py", file.source());
  }
  if (keys.text_or("adapter.type", "lora") != "lora") keys.fail_unsupported("adapter.type", "Choose a LoRA adapter");
  if (constexpr std::string_view kKey = "adapter.alora.invocation_tokens"; keys.has(kKey)) {
    keys.fail_unsupported(kKey, "Choose an adapter that applies to the whole text");
  }
  const auto architecture = model.metadata().get<std::string>("general.architecture");
  if (keys.text("general.architecture") != architecture) {
    fail("{} adapts a {} model, and {} is a {}", file.source(), printable(keys.text("general.architecture")),
         model.source(), architecture);
  }
  if (file.tensors().empty()) fail("{} has no tensors", file.source());
}

// Quantised blocks are widened: their products would round the input once more, and an adapter is small.
Matrix as_floats(const GgufTensor& tensor, Adapters& adapters) {
  Matrix matrix = tensor.matrix();
  const auto values = std::make_shared<const std::vector<float>>(tensor.floats());
  if (!std::ranges::all_of(*values, [](float value) { return std::isfinite(value); })) {
    fail("{}: tensor {} holds a NaN or an infinity", tensor.source, printable(tensor.name));
  }
  if (!traits(matrix.type).quantised()) return matrix;
  adapters.storage.push_back(values);
  return {TensorType::kF32, reinterpret_cast<const std::byte*>(values->data()), matrix.rows, matrix.columns};
}

const GgufTensor& target_of(const Loading& model, const GgufFile& file, const std::string& name) {
  const GgufTensor* target = model.file.find_tensor(name);
  if (target == nullptr && name == "output.weight") target = model.file.find_tensor("token_embd.weight");
  // Half of attn_kv_b is read from a copy.
  if (!model.used_as_matrices.contains(target) || name.ends_with("attn_kv_b.weight")) {
    fail("{} adapts {}, which {} does not have as a matrix that can be adapted. Use the model that it was made for",
         file.source(), printable(name), model.file.source());
  }
  return *target;
}

void add_change(const Loading& model, const GgufFile& file, const std::string& name, Adapters& adapters) {
  const GgufTensor& target = target_of(model, file, name);
  const GgufTensor& down = file.tensor(name + std::string(kDown));
  const GgufTensor& up = file.tensor(name + std::string(kUp));
  const bool looked_up = name.ends_with("_embd.weight");
  const int64_t rank = up.size(0), parts = target.size(2);
  const auto is = [](const GgufTensor& tensor, int64_t columns, int64_t rows, int64_t matrices) {
    return tensor.size(0) == columns && tensor.size(1) == rows && tensor.size(2) == matrices && tensor.size(3) == 1;
  };
  const bool fits = looked_up ? is(down, rank, target.size(1), 1) && is(up, rank, target.size(0), 1)
                              : is(up, rank, target.size(1), parts) &&
                                    (is(down, target.size(0), rank, parts) || is(down, target.size(0), rank, 1));
  if (!fits || rank > LowRank::kMaxRank) {
    fail(
        "{}: the shapes {} and {} are no change of rank up to {} to {}, which has {}. Use the model that it was made "
        "for",
        file.source(), shape_text(down.shape), shape_text(up.shape), LowRank::kMaxRank, printable(name),
        shape_text(target.shape));
  }
  const double alpha = Settings(file.metadata(), "").number_or("adapter.lora.alpha", 0);
  const LowRank low_rank{.adapter = static_cast<int>(adapters.scales.size()),
                         .factor = alpha > 0 ? static_cast<float>(alpha / rank) : 1,
                         .down = as_floats(down, adapters),
                         .up = as_floats(up, adapters)};
  adapters.changes.push_back({target.matrix(), static_cast<int>(parts), looked_up, low_rank});
}

}  // namespace

std::shared_ptr<const Adapters> read_adapters(const Loading& model, const std::deque<GgufFile>& files) {
  auto adapters = std::make_shared<Adapters>();
  for (const AdapterFile& adapter : model.options.adapters) {
    const GgufFile& file = files[adapters->scales.size()];
    check_keys(file, model.file);
    for (const GgufTensor& tensor : file.tensors()) {
      const std::string name = tensor.name.substr(0, tensor.name.rfind('.'));
      if (tensor.name.ends_with(kDown)) {
        add_change(model, file, name, *adapters);
      } else if (!tensor.name.ends_with(kUp) || file.find_tensor(name + std::string(kDown)) == nullptr) {
        fail("{}: tensor {} is not one of a low-rank pair. Merge this adapter into the model", file.source(),
             printable(tensor.name));
      }
    }
    adapters->scales.push_back(adapter.scale);
  }
  return adapters;
}

}  // namespace khipu
