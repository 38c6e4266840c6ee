dtc_mlir_library(dtc_analysis
  SOURCES
    liveness.cpp
    op_cost.cpp
    parts.cpp
    row_analysis.cpp
    row_groups.cpp
  LINKS dtc_dist dtc_kernel dtc_transfer)
