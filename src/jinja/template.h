// Jinja, in the environment that transformers gives chat templates. It reads no files: there is no `include`,
// `import` or `extends`.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "jinja/value.h"

namespace khipu::jinja {

struct Program;

// The template called raise_exception(): the fault is in what it was given.
class Refusal : public Error {
 public:
  using Error::Error;
};

// Copies are cheap, and threads may render one template at the same time.
class Template {
 public:
  static constexpr uint64_t kDefaultSteps = 8'000'000;

  // Throws an Error that gives the line of a mistake or of an unsupported construct.
  explicit Template(std::string_view source);

  // Unsupported constructs that a rendering may never reach, each with its line.
  const std::vector<std::string>& warnings() const;

  // The keys of `variables` are strings. See Budget for what a step is.
  Text render(const Dict& variables, uint64_t max_steps = kDefaultSteps) const;

 private:
  std::shared_ptr<const Program> program_;
};

}  // namespace khipu::jinja
