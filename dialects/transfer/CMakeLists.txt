dtc_tablegen(dtc_transfer_generated transfer.td
  "transfer_dialect.h.inc -gen-dialect-decls -dialect=transfer"
  "transfer_dialect.cpp.inc -gen-dialect-defs -dialect=transfer"
  "transfer_ops.h.inc -gen-op-decls" "transfer_ops.cpp.inc -gen-op-defs")

dtc_mlir_library(dtc_transfer
  SOURCES transfer.cpp
  LINKS dtc_kernel
  DEPENDS dtc_transfer_generated)
