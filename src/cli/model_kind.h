// Refusals of a model that a command cannot use.
#pragma once

#include "base/error.h"
#include "models/model.h"

namespace khipu {

inline void require_decoder(const Model& model) {
  if (model.network().decoder) return;
  fail("{} is an encoder, which cannot predict or write text. Use `khipu embed`, or choose another model",
       model.file().source());
}

inline void require_lone_decoder(const Model& model) {
  require_decoder(model);
  if (!model.network().encoder) return;
  fail(
      "{} has an encoder before its decoder, and this command takes a decoder alone. Use `khipu run` or `khipu logits`",
      model.file().source());
}

}  // namespace khipu
