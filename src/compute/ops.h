// The op set. An op reads and writes rows of floats, one row per token, and a row's result never depends on which other
// sequences or later tokens share its step. ops/ describes each, and cpu/twins defines its arithmetic.
#pragma once

#include <memory>
#include <variant>

#include "compute/float_rows.h"

// clang-format off
#define KHIPU_OPS(OP)                                                                                       \
  OP(Lookup) OP(NgramLookup) OP(Given)                                                     /* inputs */     \
  OP(Add) OP(Multiply) OP(Affine) OP(Activate) OP(Norm) OP(Statistic) OP(Slice) OP(Concat) /* channels */   \
  OP(MixStreams) OP(Sinkhorn)                                                              /* streams */    \
  OP(RopeAngles) OP(Rope) OP(ScaleByPosition)                                              /* positions */  \
  OP(Linear) OP(GatedLinear) OP(HeadLinear)                                                /* products */   \
  OP(Experts)                                                                              /* experts */    \
  OP(Store) OP(Attend)                                                                     /* attention */  \
  OP(Select)                                                                               /* selection */  \
  OP(Pool) OP(Recall)                                                                      /* history */    \
  OP(Convolve) OP(SelectiveScan)                                                           /* scans */      \
  OP(DeltaRule)                                                                            /* delta_rule */
#define KHIPU_ALL_OPS(OP) OP(SelectOutputs) OP(Send) OP(Receive) KHIPU_OPS(OP)
// clang-format on

namespace khipu {

class Shapes;

// The input's rows for the tokens whose output is wanted. Only PlanBuilder::finish adds it.
struct SelectOutputs {};
// Where a plan is split among devices, these hand a value over through the host's memory. Send has it as its input.
struct Send {
  FloatRows rows;
};
struct Receive {
  FloatRows rows;
};

// result_width throws if the inputs do not fit the op.
#define KHIPU_DECLARE_OP(Name) \
  struct Name;                 \
  int result_width(const Name& op, const Shapes& shapes);
KHIPU_OPS(KHIPU_DECLARE_OP)
#undef KHIPU_DECLARE_OP

// Ops are held by pointer, so that a plan is cheap to copy and a file includes only the ops that it names.
#define KHIPU_OP_POINTER(Name) , std::shared_ptr<const Name>
using Op = std::variant<std::shared_ptr<const SelectOutputs> KHIPU_OP_POINTER(Send) KHIPU_OP_POINTER(Receive)
                            KHIPU_OPS(KHIPU_OP_POINTER)>;
#undef KHIPU_OP_POINTER

// Null if it is of another kind.
template <class Kind>
const Kind* op_if(const Op& op) {
  const auto* pointer = std::get_if<std::shared_ptr<const Kind>>(&op);
  return pointer == nullptr ? nullptr : pointer->get();
}

}  // namespace khipu
