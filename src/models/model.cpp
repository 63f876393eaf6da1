#include "models/model.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "formats/printable.h"
#include "models/adapters.h"
#include "models/blocks/decoder.h"
#include "models/blocks/head.h"
#include "models/drafting.h"
#include "models/family.h"
#include "models/scope.h"

namespace khipu {
namespace {

// Otherwise a token could be sampled that has no text, or typed that has no embedding.
void check_vocabulary(const Metadata& metadata, int rows) {
  const MetadataValue* tokens = metadata.value("tokenizer.ggml.tokens");
  if (tokens == nullptr || tokens->size() == static_cast<size_t>(rows)) return;
  fail(
      "{}: tokenizer.ggml.tokens has {} tokens, but token_embd.weight has {} rows. Download or convert the model again",
      metadata.source(), tokens->size(), rows);
}

void warn_of_unused(const Loading& loading) {
  const std::vector<GgufTensor>& tensors = loading.file.tensors();
  const auto first = std::ranges::find_if(tensors, [&](const GgufTensor& one) { return !loading.used.contains(&one); });
  if (first == tensors.end()) return;
  log_warning("{}: {} of its tensors are not used, such as {}", loading.file.source(),
              tensors.size() - loading.used.size(), printable(first->name));
}

// A diffusion model reads its whole text in every step, so its scratch is as large as its context.
int usual_context(const Loading& loading, const Family& family) {
  constexpr int kDenoisingContext = 2048;
  return std::min(loading.trained_context_length,
                  family.output == Family::Output::kDenoising ? kDenoisingContext : kMaxContext);
}

Denoising describe_denoising(const Loading& loading, const Scope& model, int width) {
  constexpr std::string_view kMask = "tokenizer.ggml.mask_token_id";
  const Value logits = output_head(model, model.add(Given{width}));
  const Settings keys(loading.file.metadata(), "");
  if (!keys.has(kMask)) keys.fail_damaged(kMask, "the token that hides the others");
  return {loading.plan.finish(logits), keys.count_or_zero(kMask, logits.width - 1),
          keys.flag_or("diffusion.shift_logits", true)};
}

void adapt(Network& network, const std::shared_ptr<const Adapters>& adapters) {
  for (std::optional<Plan>* plan : {&network.encoder, &network.decoder, &network.head}) {
    if (*plan) (*plan)->adapters = adapters;
  }
  if (network.draft) network.draft->plan.adapters = adapters;
  if (network.denoising) network.denoising->head.adapters = adapters;
}

std::string count_text(uint64_t count) {
  const auto value = static_cast<double>(count);
  if (value >= 999.5e6) return fmt::format("{:.1f}B", value / 1e9);
  return value >= 999.5e3 ? fmt::format("{:.0f}M", value / 1e6) : fmt::format("{:.0f}K", value / 1e3);
}

std::string_view weight_type_name(const GgufFile& file) {
  // The values of general.file_type whose names say more than the commonest tensor type does.
  static const std::map<uint32_t, std::string_view> kMixes = {
      {10, "Q2_K"},   {11, "Q3_K_S"}, {12, "Q3_K_M"}, {13, "Q3_K_L"}, {14, "Q4_K_S"}, {15, "Q4_K_M"}, {16, "Q5_K_S"},
      {17, "Q5_K_M"}, {21, "Q2_K_S"}, {22, "IQ3_XS"}, {27, "IQ3_M"},  {28, "IQ2_S"},  {29, "IQ2_M"}};
  const MetadataValue* stated = file.metadata().value("general.file_type");
  if (stated != nullptr && stated->type() == ValueType::kU32 && !stated->is_array()) {
    const auto mix = kMixes.find(file.metadata().get<uint32_t>("general.file_type"));
    if (mix != kMixes.end()) return mix->second;
  }
  std::map<std::string_view, int64_t> values;
  for (const GgufTensor& tensor : file.tensors()) values[tensor.type_name()] += tensor.values();
  return std::ranges::max_element(values, {}, [](const auto& entry) { return entry.second; })->first;
}

}  // namespace

Model::Model(const std::filesystem::path& path, const ModelOptions& options) : Model(GgufFile(path), options) {}

Model::Model(GgufFile file, const ModelOptions& options) : file_(std::move(file)) {
  if (options.context_length < 0 || options.context_length > kMaxContext) {
    fail("the context length must be from 0 to {}, not {}", kMaxContext, options.context_length);
  }
  apply_overrides(options.overrides, file_.metadata());
  const Family& family = family_of(metadata());
  if (family.output == Family::Output::kDrafts) {
    fail("{} only drafts tokens for another model: give that with -m, and this with -md", file_.source());
  }
  PlanBuilder plan;
  Loading loading{.file = file_, .options = options, .plan = plan};
  const Scope model(loading, std::string(family.architecture));
  loading.trained_context_length = model.count("context_length", kMaxContext);
  loading.context_length = options.context_length > 0 ? options.context_length : usual_context(loading, family);
  for (const AdapterFile& adapter : options.adapters) attached_.emplace_back(adapter.path);
  Drafting drafting(loading, options.draft_file.empty() ? nullptr : &attached_.emplace_back(options.draft_file));

  const Value output = family.describe(model);
  if (family.output == Family::Output::kLogits) {
    drafting.finish(output, network_);
  } else {
    model.finish_encoder(output);
  }
  network_.encoder = std::move(loading.encoder);
  if (family.output == Family::Output::kDenoising)
    network_.denoising = describe_denoising(loading, model, output.width);
  check_vocabulary(metadata(), network_.decoder ? output.width : network_.encoder->known_tokens);
  if (network_.encoder && network_.decoder) {
    decoder_start_token_ = model.count_or_zero("decoder_start_token_id", output.width - 1);
  }
  const Head head = describe_head(model, network_.main().hidden_width(), family);
  if (head.output) network_.head = plan.finish(*head.output);
  readout_ = head.readout;
  drafting.warn_if_unused(network_);
  warn_of_unused(loading);
  if (!options.adapters.empty()) adapt(network_, read_adapters(loading, attached_));
  network_.memory = plan.memory();
  context_length_ = loading.context_length;
  trained_context_length_ = loading.trained_context_length;
  const bool stretched = options.rope.frequency_scale > 0 || options.rope.frequency_base > 0;
  if (context_length_ > trained_context_length_ && !stretched) {
    log_warning("the context of {} tokens is longer than the {} that the model was trained for", context_length_,
                trained_context_length_);
  }
}

uint64_t Model::parameters() const {
  uint64_t values = 0;
  for (const GgufTensor& tensor : file_.tensors()) values += tensor.values();
  return values;
}

uint64_t Model::weight_bytes() const {
  uint64_t bytes = 0;
  for (const GgufTensor& tensor : file_.tensors()) bytes += tensor.bytes.size();
  return bytes;
}

std::string Model::description() const {
  return fmt::format("{} {} {}", metadata().get<std::string_view>("general.architecture"), count_text(parameters()),
                     weight_type_name(file_));
}

}  // namespace khipu
