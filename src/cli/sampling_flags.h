// llama.cpp's sampling flags.
#pragma once

#include <functional>
#include <vector>

#include "cli/flags.h"
#include "engine/sampling_options.h"

namespace khipu {

// Flags are read before the model is, and they beat its advice, so they are kept as changes to make later.
class SamplingFlags {
 public:
  void add_to(Flags& flags);
  SamplingOptions applied_to(SamplingOptions defaults) const;

 private:
  using Change = std::function<void(SamplingOptions&, const std::string& value)>;
  void add(Flags& flags, const Flag& flag, const Change& change);
  template <class T>
  void add_number(Flags& flags, Flag flag, T SamplingOptions::*field);
  void add_repetition_flags(Flags& flags);

  std::vector<std::function<void(SamplingOptions&)>> changes_;
};

}  // namespace khipu
