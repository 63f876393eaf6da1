// What a family describes its forward pass with: the file's keys and tensors, and the plan so far.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compute/ops/attention.h"
#include "compute/ops/channels.h"
#include "compute/ops/inputs.h"
#include "compute/ops/positions.h"
#include "compute/ops/products.h"
#include "models/model.h"
#include "models/settings.h"

namespace khipu {

// What drafts, within the description of the model that it drafts for. Counts are PlanBuilder::described().
struct DraftNodes {
  size_t first = 0;
  size_t first_own = 0;  // from here on they are of no concern to the decoder
  Value logits;
  bool keeps_position = false;
};

// What all the scopes of one file share.
struct Loading {
  const GgufFile& file;
  const ModelOptions& options;
  PlanBuilder& plan;
  int context_length = 0;
  int trained_context_length = 0;
  bool is_draft_model = false;   // then it takes any token at any position, as it cannot make a reply wrong
  Loading* draft_top = nullptr;  // the file with the layers that are to draft, which may be this one
  std::optional<DraftNodes> draft;
  std::optional<Value> hidden;
  std::optional<Plan> encoder;
  std::set<const GgufTensor*> used;
  std::set<const GgufTensor*> used_as_matrices;
};

// The whole model, or one layer of it. Keys are named without the architecture ("block_count"), and a layer's tensors
// without its prefix ("attn_q"). Every tensor is checked against the shape that the caller expects.
class Scope : public Settings {
 public:
  Scope(Loading& loading, const std::string& architecture)
      : Settings(loading.file.metadata(), architecture + "."), loading_(&loading) {}

  // The part whose tensors' names start with `prefix`, such as "enc.".
  Scope under(std::string_view prefix) const;
  // The same keys, with the tensors of the whole model.
  Scope model() const;
  // The trunk's layers: those that only draft further tokens are left out.
  std::vector<Scope> layers(std::string_view count_key = "block_count") const;
  // With those too.
  std::vector<Scope> all_layers(std::string_view count_key = "block_count") const;
  // The whole of the file whose layers are to draft, if any are.
  std::optional<Scope> draft_top() const;
  // The first of them that follows the trunk. Its tracks have no row for the first token, which nothing precedes.
  std::optional<Scope> draft_layer() const;
  bool is_draft_model() const { return loading_->is_draft_model; }
  int index() const { return layer_; }
  // Whether this layer's item of a boolean array is set.
  bool layer_flag(std::string_view key) const {
    return items(key) == static_cast<size_t>(trunk_layers_) ? layer_item(key, false)
                                                            : array<bool>(key, layers_)[layer_];
  }

  const ModelOptions& options() const { return loading_->options; }
  int context_length() const { return loading_->context_length; }
  int trained_context_length() const { return loading_->trained_context_length; }
  int64_t vocabulary_size() const { return loading_->file.tensor("token_embd.weight").size(1); }
  void cap_context_length(int positions) const;

  // A module is NAME.weight, with NAME.bias if the file has it.
  bool has_module(std::string_view name) const;
  // NAME.weight, in GGUF's order of axes. A stack of matrices comes as one.
  Matrix matrix(std::string_view name, const Shape& shape) const;
  // NAME.weight, with as many rows as it has.
  Matrix table(std::string_view name, int columns) const;
  // Each matrix of a stack, which may also be stored as one.
  std::vector<Matrix> stack(std::string_view name, int inputs, int outputs, int count) const;
  Linear linear(std::string_view name, int inputs, int outputs) const;
  // Decoded and finite. `bias` is empty if the file has none.
  std::vector<float> weights(std::string_view name, int size) const;
  std::vector<float> bias(std::string_view name, int size) const;

  // These take a tensor's name with its suffix, if it has one: "ssm_a", "ffn_down_exps.scale".
  bool has_tensor(std::string_view name) const;
  Matrix tensor_matrix(std::string_view name, const Shape& shape) const;
  // Decoded and finite. Axes of size 1 do not count, wherever they are.
  std::vector<float> values(std::string_view name, const Shape& shape) const;
  std::vector<int> integers(std::string_view name, const Shape& shape) const;
  // Tensors whose names start so are known not to be needed.
  void ignore(std::string_view start) const;

  template <class Kind>
  Value add(Kind op, const std::vector<Value>& inputs = {}) const {
    return loading_->plan.add(std::move(op), inputs);
  }
  // The track gets the cache types that the options ask for, as far as `rounding` allows.
  enum class Rounding { kAny, kToFloats, kNone };
  int add_track(Track track, Rounding rounding = Rounding::kAny) const;
  size_t add_state(size_t floats) const { return loading_->plan.add_state(floats); }
  // Names what the decoder gives as a token's embedding.
  void set_hidden(Value hidden) const { loading_->hidden = hidden; }
  bool forgets() const { return loading_->plan.memory().forgets(); }  // of the layers so far
  size_t described() const { return loading_->plan.described(); }
  void set_draft(const DraftNodes& nodes) const { loading_->draft = nodes; }
  // Ends the encoder's plan. What is added next belongs to the decoder, which may read the tracks of Life::kSource.
  void finish_encoder(Value hidden) const { loading_->encoder = loading_->plan.finish(hidden); }

 private:
  std::string whole_name(std::string_view name) const { return tensor_prefix_ + std::string(name); }
  const GgufTensor& take(std::string_view name, const Shape& shape) const;

  Loading* loading_;
  std::string tensor_prefix_;
  int first_row_ = 0;
};

// Outputs [first, first + count) of a fused projection.
Linear slice_outputs(const Linear& fused, int first, int count);

// The input through the module of that name.
Value project(const Scope& scope, std::string_view name, Value input, int outputs);
// The same for two modules, which some files hold as one: the first's rows, and then the second's.
struct Projection {
  std::string name;
  int outputs = 0;
};
std::pair<Value, Value> project_pair(const Scope& layer, std::string_view fused, Value input, const Projection& first,
                                     const Projection& second);
// A fused matrix as several products, whose results then need no slicing.
std::vector<Value> project_parts(const Scope& layer, std::string_view name, Value input,
                                 const std::vector<int>& widths);

}  // namespace khipu
