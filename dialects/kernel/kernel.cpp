#include "dialects/kernel/kernel.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

#include "dialects/kernel/kernel_dialect.cpp.inc"
#include "dialects/kernel/kernel_enums.cpp.inc"
#include "dialects/kernel/kernel_interfaces.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/kernel/kernel_ops.cpp.inc"

namespace dtc::kernel {

void KernelDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialects/kernel/kernel_ops.cpp.inc"
      >();
}

} // namespace dtc::kernel
