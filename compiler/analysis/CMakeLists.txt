dtc_mlir_library(dtc_analysis
  SOURCES
    batch_rows.cpp
    blocks.cpp
    inlined_view.cpp
    layer_analysis.cpp
    liveness.cpp
    op_cost.cpp
    parts.cpp
    row_analysis.cpp
  LINKS dtc_dist dtc_kernel dtc_transfer)
