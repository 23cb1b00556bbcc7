#include "base/op.h"

#define ROW(id, name, arity) {name, arity},
const weft_op_info weft_ops[WEFT_OP_COUNT] = {WEFT_OPS(ROW)};
