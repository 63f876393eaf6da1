#include "compute/ops/inputs.h"

#include "compute/ops.h"

namespace khipu {

int result_width(const Lookup& op, const Shapes& /*shapes*/) { return op.table.columns; }

int result_width(const Given& op, const Shapes& /*shapes*/) { return op.width; }

}  // namespace khipu
