#include "cli/bench_report.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/bytes.h"
#include "base/json.h"
#include "cli/model_flags.h"
#include "compute/cpu/limits.h"
#include "compute/cuda/gpu.h"
#include "engine/context.h"
#include "models/model.h"

namespace khipu {
namespace {

// The fields of llama-bench whose settings do not exist here or need a GPU, with the values that say what khipu does.
constexpr std::string_view kFixedFields = R"({
  "gpu_info": "", "backends": "CPU", "cpu_mask": "0x0", "cpu_strict": false, "poll": 50, "n_gpu_layers": 0,
  "n_cpu_moe": 0, "split_mode": "none", "main_gpu": 0, "no_kv_offload": false, "flash_attn": 1, "devices": "none",
  "tensor_split": "0.00", "tensor_buft_overrides": "none", "load_mode": "mmap", "embeddings": false,
  "no_op_offload": 0, "no_host": false, "fit_target": 0, "fit_min_ctx": 0, "build_number": 0})";

struct Spread {
  double mean = 0;
  double deviation = 0;
};

template <class T>
Spread spread_of(const std::vector<T>& samples) {
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / samples.size();
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  return {mean, std::sqrt(squares / std::max<size_t>(samples.size() - 1, 1))};
}

// A step takes at least as long as the slower of its reading and its multiplying.
void add_limits(const BenchResult& result, const Limits& limits, Json& record) {
  double reading = 0;
  double multiplying = 0;
  for (const StepCost& step : result.trial.steps) {
    const double read = step.bytes / limits.bytes;
    const double multiply = step.multiply_adds / limits.multiply_adds;
    (read > multiply ? reading : multiplying) += std::max(read, multiply);
  }
  const double limit = result.work.timed_tokens() / (reading + multiplying);
  record["peak_read_gbs"] = limits.bytes / 1e9;
  record[fmt::format("peak_{}_gops", limits.operands)] = 2 * limits.multiply_adds / 1e9;
  record["limit_by"] = reading > multiplying ? "read" : limits.operands;
  record["limit_ts"] = limit;
  record["limit_share"] = record["avg_ts"].get<double>() / limit;
}

void add_gpus(const Context& context, Json& record) {
  const GpuWishes& wishes = context.options().gpus;
  std::vector<std::string> devices, names;
  for (const GpuShare& share : context.network().gpus) {
    devices.push_back(share.name);
    names.push_back(share.gpu->properties().name);
  }
  record["n_cpu_moe"] = wishes.cpu_expert_layers;
  record["no_kv_offload"] = !wishes.offload_memory;
  if (devices.empty()) return;
  record["gpu_info"] = fmt::to_string(fmt::join(names, ", "));
  record["backends"] = "CUDA";
  record["n_gpu_layers"] = wishes.layers.value_or(GpuWishes::kAsManyAsFit);
  record["split_mode"] = wishes.only_device ? "none" : "layer";
  record["main_gpu"] = wishes.only_device.value_or(0);
  record["devices"] = fmt::to_string(fmt::join(devices, "/"));
  if (!wishes.shares.empty()) record["tensor_split"] = fmt::format("{:.2f}", fmt::join(wishes.shares, "/"));
}

Json record_of(const BenchResult& result) {
  const std::vector<uint64_t>& times = result.trial.nanoseconds;
  std::vector<double> rates(times.size());
  std::ranges::transform(times, rates.begin(), [&](double time) { return 1e9 * result.work.timed_tokens() / time; });
  StepCost total;
  for (const StepCost& step : result.trial.steps) {
    total.bytes += step.bytes;
    total.multiply_adds += step.multiply_adds;
  }

  Json record;
  record["build_commit"] = "khipu-" KHIPU_VERSION;
  record["cpu_info"] = cpu::processor_name();
  record["isa"] = cpu::instruction_set_name();
  record.update(parse_json(kFixedFields, "the fixed fields"));
  add_gpus(result.context, record);
  record["model_filename"] = result.model.file().source();
  record["model_type"] = result.model.description();
  record["model_size"] = result.model.weight_bytes();
  record["model_n_params"] = result.model.parameters();
  record["n_batch"] = result.context.options().step_tokens;
  record["n_ubatch"] = result.context.options().step_tokens;
  record["n_threads"] = result.context.options().threads;
  record["type_k"] = cache_type_name(result.model_options.key_type);
  record["type_v"] = cache_type_name(result.model_options.value_type);
  record["repack"] = result.context.options().repack;
  record["n_prompt"] = result.work.prompt;
  record["n_gen"] = result.work.generated;
  record["n_depth"] = result.work.depth;
  record["n_streams"] = result.work.streams;
  record["test_time"] = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
  record["avg_ns"] = std::llround(spread_of(times).mean);
  record["stddev_ns"] = std::llround(spread_of(times).deviation);
  record["avg_ts"] = spread_of(rates).mean;
  record["stddev_ts"] = spread_of(rates).deviation;
  record["bytes_read"] = std::llround(total.bytes);
  record["multiply_adds"] = std::llround(total.multiply_adds);
  if (result.limits) add_limits(result, *result.limits, record);
  record["samples_ns"] = times;
  record["samples_ts"] = rates;
  return record;
}

// A path need not be UTF-8.
std::string dumped(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string plain_text(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? "1" : "0";
  return value.is_string() ? value.get<std::string>() : dumped(value);
}

std::string between(char quote, std::string_view text) {
  std::string result(1, quote);
  for (const char letter : text) result.append(letter == quote ? 2 : 1, letter);
  return result + quote;
}

// CSV and SQL have no place for the samples.
struct FlatRecord {
  FlatRecord(const Json& record, char quote) {
    for (const auto& [name, value] : record.items()) {
      if (value.is_array()) continue;
      names.push_back(name);
      values.push_back(between(quote, plain_text(value)));
      declarations.push_back(name + (value.is_string() ? " TEXT" : value.is_number_float() ? " REAL" : " INTEGER"));
    }
  }

  std::vector<std::string> names, values, declarations;
};

void print_csv(const Json& record, bool first) {
  const FlatRecord flat(record, '"');
  if (first) fmt::print("{}\n", fmt::join(flat.names, ","));
  fmt::print("{}\n", fmt::join(flat.values, ","));
}

void print_sql(const Json& record, bool first) {
  const FlatRecord flat(record, '\'');
  if (first)
    fmt::print("CREATE TABLE IF NOT EXISTS llama_bench (\n  {}\n);\n\n", fmt::join(flat.declarations, ",\n  "));
  fmt::print("INSERT INTO llama_bench ({}) VALUES ({});\n", fmt::join(flat.names, ", "), fmt::join(flat.values, ", "));
}

std::string test_name(const Workload& work) {
  std::string name = work.prompt > 0 ? fmt::format("pp{}", work.prompt) : "";
  if (work.generated > 0) name += fmt::format("{}tg{}", name.empty() ? "" : "+", work.generated);
  return work.depth > 0 ? fmt::format("{} @ d{}", name, work.depth) : name;
}

std::string limit_text(const Json& record) {
  const bool read = record["limit_by"] == "read";
  return fmt::format(
      "{:.0f}% of {:.0f} {}", 100 * record["limit_share"].get<double>(),
      record[read ? "peak_read_gbs" : fmt::format("peak_{}_gops", record["limit_by"].get<std::string>())].get<double>(),
      read ? "GB/s" : "Gop/s");
}

void print_markdown(const BenchResult& result, const Json& record, const std::vector<std::string>& columns,
                    bool first) {
  std::string titles, rule, row;
  const auto cell = [&](std::string_view title, size_t width, std::string_view text) {
    titles += fmt::format("| {:>{}} ", title, width);
    rule += fmt::format("| {:->{}} ", ':', width);
    row += fmt::format("| {:>{}} ", text, width);
  };
  cell("model", 24, result.model.description());
  cell("size", 10, format_bytes(result.model.weight_bytes()));
  cell("backend", 10, record["backends"] == "CUDA" ? "CUDA" : fmt::format("CPU {}", cpu::instruction_set_name()));
  cell("threads", 7, plain_text(record["n_threads"]));
  for (const std::string& column : columns) cell(column, column.size(), plain_text(record[column]));
  cell("test", 15, test_name(result.work));
  cell("t/s", 18, fmt::format("{:.2f} ± {:.2f}", record["avg_ts"].get<double>(), record["stddev_ts"].get<double>()));
  if (result.limits) cell("limit", 17, limit_text(record));
  if (first) fmt::print("{}|\n{}|\n", titles, rule);
  fmt::print("{}|\n", row);
}

}  // namespace

void BenchReport::add(const BenchResult& result) {
  const Json record = record_of(result);
  const bool first = !std::exchange(started_, true);
  switch (format_) {
    case Format::kMarkdown:
      print_markdown(result, record, columns_, first);
      break;
    case Format::kJson:
      fmt::print("{}\n{}", first ? '[' : ',', dumped(record, 2));
      break;
    case Format::kJsonLines:
      fmt::print("{}\n", dumped(record));
      break;
    case Format::kCsv:
      print_csv(record, first);
      break;
    case Format::kSql:
      print_sql(record, first);
      break;
  }
  std::fflush(stdout);
}

void BenchReport::finish() const {
  if (format_ == Format::kJson) fmt::print("{}\n]\n", started_ ? "" : "[");
}

}  // namespace khipu
