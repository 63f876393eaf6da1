// A GGUF file, opened and described as a network. Nothing above this floor asks which architecture it holds.
#pragma once

#include <deque>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/token.h"
#include "compute/network.h"
#include "formats/gguf.h"
#include "models/readout.h"

namespace khipu {

// Each field overrides the file, and has the meaning and the "not set" value of llama.cpp's flag.
struct RopeOptions {
  enum class Scaling { kNone, kLinear, kYarn };
  std::optional<Scaling> scaling;    // --rope-scaling
  float frequency_base = 0;          // --rope-freq-base
  float frequency_scale = 0;         // --rope-freq-scale; --rope-scale N sets it to 1 / N
  int yarn_original_context = 0;     // --yarn-orig-ctx
  float yarn_extrapolation = -1;     // --yarn-ext-factor
  float yarn_attention_factor = -1;  // --yarn-attn-factor
  float yarn_beta_fast = -1;         // --yarn-beta-fast
  float yarn_beta_slow = -1;         // --yarn-beta-slow
};

struct AdapterFile {
  static constexpr float kMaxScale = 1000;  // either way

  std::filesystem::path path;  // a GGUF file of a LoRA adapter
  float scale = 1;             // for the sequences that name none
};

struct ModelOptions {
  int context_length = 0;                  // 0: the model's own. It also picks LongRoPE's short or long factors
  TensorType key_type = TensorType::kF16;  // one of kCacheTypes
  TensorType value_type = TensorType::kF16;
  RopeOptions rope;
  std::vector<std::string> overrides;  // --override-kv, as for apply_overrides
  std::vector<AdapterFile> adapters;
  // What drafts. The file is a smaller model with the same vocabulary, or layers that go on top of this one.
  std::filesystem::path draft_file;
  bool own_draft_layers = false;  // without a file: the model's own, if it has any
};

// Each text is KEY=TYPE:VALUE, or several with commas between them. TYPE is int, float, bool or str.
void apply_overrides(const std::vector<std::string>& overrides, Metadata& metadata);

// Opening reads the header and the small tensors, and leaves the matrices in the mapped file.
class Model {
 public:
  // Every Error names the file and the key or tensor.
  explicit Model(const std::filesystem::path& path, const ModelOptions& options = {});
  Model(GgufFile file, const ModelOptions& options);

  const GgufFile& file() const { return file_; }
  const Metadata& metadata() const { return file_.metadata(); }  // with the overrides

  // The adapters' files in their order, and then the drafter's.
  const std::deque<GgufFile>& attached_files() const { return attached_; }
  // Its matrices are views of the files: the model, or copies of those, must outlive every copy of it.
  const Network& network() const { return network_; }
  const Readout& readout() const { return readout_; }
  // What a reply starts from, if the network has both an encoder and a decoder.
  std::optional<Token> decoder_start_token() const { return decoder_start_token_; }

  // What the options ask for, cut to the size of a learned position table.
  int context_length() const { return context_length_; }
  int trained_context_length() const { return trained_context_length_; }

  uint64_t parameters() const;      // values in all tensors
  uint64_t weight_bytes() const;    // bytes in all tensors
  std::string description() const;  // "llama 135M Q8_0"

 private:
  GgufFile file_;
  std::deque<GgufFile> attached_;
  Network network_;
  Readout readout_;
  std::optional<Token> decoder_start_token_;
  int context_length_ = 0;
  int trained_context_length_ = 0;
};

}  // namespace khipu
