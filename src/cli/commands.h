// The list of commands. X(name, summary) stands for `int name_command(Flags& flags)`, defined in a file of its own.
//
// A command declares its flags, calls flags.parse(), and returns the exit status. Its result goes to C's stdout, which
// main checks; everything else goes to the log. It reports a failure by throwing.
#pragma once

#include "cli/flags.h"

// clang-format off
#define KHIPU_COMMANDS(X) \
  X(run, "Chat with a model, or continue a text") \
  X(serve, "Serve a model over HTTP, as llama-server does") \
  X(bench, "Measure speed, against the limits of this machine") \
  X(embed, "Print the vectors of texts, or rank documents for a query") \
  X(tokenize, "Show the tokens of a text") \
  X(logits, "Write the logits of token ids, or an encoder's states, to a NumPy file") \
  X(perplexity, "Score a text, or compare a model with a base model") \
  X(models, "List and remove downloads and imports") \
  X(cache, "Show or clear the prompts that the server has cached on disk") \
  X(quantize, "Write a model again with smaller weights") \
  X(inspect, "Show a model's metadata and tensors, and the memory that it needs") \
  X(selftest, "Check the GPU's kernels, and measure its limits") \
  /* end of the commands */
// clang-format on

namespace khipu {

#define KHIPU_DECLARE_COMMAND(name, summary) int name##_command(Flags& flags);
KHIPU_COMMANDS(KHIPU_DECLARE_COMMAND)
#undef KHIPU_DECLARE_COMMAND

}  // namespace khipu
