dtc_tablegen(dtc_plan_dialect_generated plan.td
  "plan_dialect.h.inc -gen-dialect-decls -dialect=plan"
  "plan_dialect.cpp.inc -gen-dialect-defs -dialect=plan"
  "plan_ops.h.inc -gen-op-decls -op-include-regex=^plan"
  "plan_ops.cpp.inc -gen-op-defs -op-include-regex=^plan")
dtc_tablegen(dtc_plan_enums_generated plan_enums.td
  "plan_enums.h.inc -gen-enum-decls" "plan_enums.cpp.inc -gen-enum-defs")

dtc_mlir_library(dtc_plan_dialect SOURCES plan.cpp LINKS dtc_dist
  DEPENDS dtc_plan_dialect_generated dtc_plan_enums_generated)
