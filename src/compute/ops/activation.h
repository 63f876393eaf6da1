#pragma once

namespace khipu {

enum class Activation {
  kSilu,
  kGeluTanh,
  kGeluErf,
  kRelu,
  kReluSquared,
  kSigmoid,
  kTanh,
  kSoftplus,
  kExp,
  kSignedRoot,  // the root of the magnitude, or of 1e-6 if that is more, with the input's sign
  // g * sigmoid(1.702 g) with g capped at 7. The factor that it gates is clamped to +-7, and then raised by 1.
  kClampedSwish,
};

}  // namespace khipu
