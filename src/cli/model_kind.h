// Refusals of a model that a command cannot use.
#pragma once

#include "base/error.h"
#include "models/model.h"

namespace khipu {

inline void require_writer(const Model& model) {
  if (model.network().writes_text()) return;
  fail("{} is an encoder, which cannot predict or write text. Use `khipu embed`, or choose another model",
       model.file().source());
}

inline void require_lone_decoder(const Model& model) {
  require_writer(model);
  if (model.network().denoising) {
    fail("{} is a diffusion model, which does not predict the next token. Use `khipu run` or `khipu logits`",
         model.file().source());
  }
  if (!model.network().encoder) return;
  fail(
      "{} has an encoder before its decoder, and this command takes a decoder alone. Use `khipu run` or `khipu logits`",
      model.file().source());
}

}  // namespace khipu
