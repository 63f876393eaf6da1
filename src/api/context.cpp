#include "api/context.h"

#include <cfloat>

#include "base/thread_pool.h"
#include "formats/printable.h"

using namespace khipu;
using namespace khipu::api;

namespace {

TensorType cache_type(const char* text, const char* name) {
  if (text == nullptr) return TensorType::kF16;
  std::string known;
  for (const TensorType type : kCacheTypes) {
    if (parse_tensor_type(text) == type) return type;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", traits(type).name);
  }
  fail("`{}` must be one of {}, not {}", name, known, printable(text));
}

// RopeOptions leaves a YaRN factor alone with -1.
float yarn_factor(float value, const char* name) {
  if (value == 0 || value == -1) return -1;
  check_range(value, 0, FLT_MAX, name);
  return value;
}

RopeOptions rope_options(const khipu_context_options& given) {
  using enum RopeOptions::Scaling;
  static constexpr std::optional<RopeOptions::Scaling> kScalings[] = {std::nullopt, kNone, kLinear, kYarn};
  check_range(given.rope_scaling, KHIPU_ROPE_DEFAULT, KHIPU_ROPE_YARN, "rope_scaling");
  check_range(given.rope_frequency_base, 0, FLT_MAX, "rope_frequency_base");
  check_range(given.rope_frequency_scale, 0, FLT_MAX, "rope_frequency_scale");
  check_range(given.yarn_original_context, 0, kMaxPosition + 1, "yarn_original_context");
  return {.scaling = kScalings[given.rope_scaling],
          .frequency_base = given.rope_frequency_base,
          .frequency_scale = given.rope_frequency_scale,
          .yarn_original_context = given.yarn_original_context,
          .yarn_extrapolation = yarn_factor(given.yarn_extrapolation, "yarn_extrapolation"),
          .yarn_attention_factor = yarn_factor(given.yarn_attention_factor, "yarn_attention_factor"),
          .yarn_beta_fast = yarn_factor(given.yarn_beta_fast, "yarn_beta_fast"),
          .yarn_beta_slow = yarn_factor(given.yarn_beta_slow, "yarn_beta_slow")};
}

}  // namespace

ContextSettings api::read_settings(const LoadedModel& source, const khipu_context_options* options) {
  const khipu_context_options given = read_struct(options, "options");
  check_range(given.context_length, 0, kMaxPosition + 1, "context_length");
  check_range(given.max_sequences, 0, INT32_MAX, "max_sequences");
  check_range(given.threads, 0, ThreadPool::kMaxThreads, "threads");
  check_range(given.max_marks, 0, INT32_MAX, "max_marks");
  ContextOptions context = source.context_options();
  if (given.step_tokens != 0) context.step_tokens = given.step_tokens;
  if (given.max_marks != 0) context.memory.max_marks = given.max_marks;
  context.threads = given.threads;
  context.memory.byte_limit = given.memory_limit;
  context.memory.keep_windows = given.keep_windows;
  return {.model = {.context_length = given.context_length,
                    .key_type = cache_type(given.key_type, "key_type"),
                    .value_type = cache_type(given.value_type, "value_type"),
                    .rope = rope_options(given)},
          .context = std::move(context),
          .max_sequences = given.max_sequences};
}

namespace {

// All that can be known of a context before it takes memory or threads. What fails here is the options' fault.
struct Blueprint {
  Blueprint(const LoadedModel& source, const khipu_context_options* options)
      : settings(read_settings(source, options)), model(source.described().file(), settings.model) {
    settings.context.context_length = model.context_length();
    size = Context::measure(model.network(), settings.context);
  }

  ContextSettings settings;
  Model model;
  ContextSize size;
};

uint64_t saturating_product(uint64_t bytes, uint64_t count) {
  return bytes > UINT64_MAX / count ? UINT64_MAX : bytes * count;
}

}  // namespace

khipu_context::khipu_context(std::shared_ptr<const LoadedModel> source, ContextSettings chosen, Model described)
    : loaded(std::move(source)),
      settings(std::move(chosen)),
      model(std::move(described)),
      engine(model.network(), settings.context),
      empty(engine.new_sequence()) {}

void khipu_context::check_id(khipu_sequence id) const {
  if (!allows(id)) fail("a sequence's id must be from 0 to {}, not {}", highest_id(), id);
}

const Sequence& khipu_context::sequence(khipu_sequence id) const {
  check_id(id);
  const auto found = sequences.find(id);
  return found == sequences.end() ? empty : found->second;
}

void khipu_context::replace(Sequences changed) {
  for (const auto& entry : changed) sequences.erase(entry.first);
  std::erase_if(changed, [](const auto& entry) { return holds_nothing(entry.second); });
  sequences.merge(changed);
}

khipu_status khipu_context_create(const khipu_model* model, const khipu_context_options* options,
                                  khipu_context** context) {
  return guarded([&] {
    required(context, "context") = nullptr;
    Blueprint blueprint(loaded(model), options);
    *context = blaming(KHIPU_OUT_OF_MEMORY, [&] {
      return new khipu_context(model->loaded, std::move(blueprint.settings), std::move(blueprint.model));
    });
  });
}

void khipu_context_free(khipu_context* context) { delete context; }

khipu_status khipu_context_get_info(const khipu_context* context, khipu_context_info* info) {
  return with_turn(context, [&](const khipu_context& self) {
    const ContextOptions& options = self.engine.options();
    const Network& network = self.engine.network();
    const bool rows_stay = network.memory.state_bytes == 0 && options.memory.keep_windows;
    write_struct({.context_length = options.context_length,
                  .step_tokens = options.step_tokens,
                  .can_shift = network.decoder && network.memory.can_shift,
                  .needs_marks = network.decoder && network.memory.forgets() && !rows_stay,
                  .threads = options.threads},
                 info, "info");
  });
}

khipu_status khipu_context_measure(const khipu_model* model, const khipu_context_options* options, int32_t device,
                                   khipu_memory* memory) {
  return guarded([&] {
    check_device(device);
    const Blueprint blueprint(loaded(model), options);
    if (device > 0) return write_struct({}, memory, "memory");
    const Network& network = blueprint.model.network();
    const size_t output_values = network.main().hidden_width() + (network.decoder ? network.main().output_width() : 0);
    const int sequences = std::max(blueprint.settings.max_sequences, 1);
    write_struct({.weights = blueprint.model.weight_bytes(),
                  .sequences = saturating_product(blueprint.size.rows, sequences),
                  .scratch = blueprint.size.scratch,
                  .outputs = output_values * sizeof(float) * sequences},
                 memory, "memory");
  });
}

khipu_status khipu_context_memory(const khipu_context* context, int32_t device, khipu_memory* memory) {
  return with_turn(context, [&](const khipu_context& self) {
    check_device(device);
    if (device > 0) return write_struct({}, memory, "memory");
    const ContextSize used = self.engine.used();
    write_struct({.weights = self.model.weight_bytes(),
                  .sequences = used.rows,
                  .scratch = used.scratch,
                  .outputs = self.outputs.bytes()},
                 memory, "memory");
  });
}
