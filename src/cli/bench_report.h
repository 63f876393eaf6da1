// The results of `khipu bench`, in llama-bench's formats and under its field names.
#pragma once

#include <optional>
#include <string>

#include "cli/bench_trial.h"
#include "compute/limits.h"

namespace khipu {

class Model;
struct ModelOptions;

struct BenchResult {
  const Model& model;
  const ModelOptions& model_options;
  const Context& context;
  Workload work;
  Trial trial;
  std::optional<Limits> limits;
};

// Prints each result as it comes.
class BenchReport {
 public:
  enum class Format { kMarkdown, kJson, kJsonLines, kCsv, kSql };

  // `columns` are the fields that a Markdown table shows beside its usual ones.
  BenchReport(Format format, std::vector<std::string> columns) : format_(format), columns_(std::move(columns)) {}

  void add(const BenchResult& result);
  void finish() const;

 private:
  Format format_;
  std::vector<std::string> columns_;
  bool started_ = false;
};

}  // namespace khipu
