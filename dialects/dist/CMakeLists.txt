dtc_tablegen(dtc_dist_generated dist.td
  "dist_dialect.h.inc -gen-dialect-decls -dialect=dist"
  "dist_dialect.cpp.inc -gen-dialect-defs -dialect=dist"
  "dist_attrs.h.inc -gen-attrdef-decls -attrdefs-dialect=dist"
  "dist_attrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=dist"
  "dist_ops.h.inc -gen-op-decls" "dist_ops.cpp.inc -gen-op-defs")
dtc_tablegen(dtc_dist_enums_generated dist_enums.td
  "dist_enums.h.inc -gen-enum-decls" "dist_enums.cpp.inc -gen-enum-defs")

dtc_mlir_library(dtc_dist SOURCES dist.cpp LINKS dtc_graph
  DEPENDS dtc_dist_generated dtc_dist_enums_generated)
