dtc_tablegen(dtc_kernel_generated kernel_ops.td
  "kernel_dialect.h.inc -gen-dialect-decls -dialect=kernel"
  "kernel_dialect.cpp.inc -gen-dialect-defs -dialect=kernel"
  "kernel_interfaces.h.inc -gen-op-interface-decls"
  "kernel_interfaces.cpp.inc -gen-op-interface-defs"
  "kernel_ops.h.inc -gen-op-decls" "kernel_ops.cpp.inc -gen-op-defs")
dtc_tablegen(dtc_kernel_enums_generated kernel_enums.td
  "kernel_enums.h.inc -gen-enum-decls" "kernel_enums.cpp.inc -gen-enum-defs")

dtc_mlir_library(dtc_kernel
  SOURCES attention_op.cpp call_op.cpp convolution_op.cpp decomposition_op.cpp kernel.cpp loop_ops.cpp
          matmul_op.cpp window_op.cpp
  LINKS dtc_graph
  DEPENDS dtc_kernel_generated dtc_kernel_enums_generated)
