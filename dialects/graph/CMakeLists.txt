dtc_tablegen(dtc_graph_generated graph.td
  "graph_dialect.h.inc -gen-dialect-decls" "graph_dialect.cpp.inc -gen-dialect-defs"
  "graph_ops.h.inc -gen-op-decls" "graph_ops.cpp.inc -gen-op-defs")
dtc_tablegen(dtc_graph_base_generated graph_base.td
  "graph_enums.h.inc -gen-enum-decls" "graph_enums.cpp.inc -gen-enum-defs"
  "graph_attrs.h.inc -gen-attrdef-decls" "graph_attrs.cpp.inc -gen-attrdef-defs"
  "graph_interfaces.h.inc -gen-op-interface-decls" "graph_interfaces.cpp.inc -gen-op-interface-defs")

dtc_mlir_library(dtc_graph
  SOURCES
    array.cpp
    assembly_ops.cpp
    attention.cpp
    attention_ops.cpp
    broadcasted.cpp
    call_ops.cpp
    calls.cpp
    contraction_ops.cpp
    control_ops.cpp
    convolution_ops.cpp
    cut.cpp
    decomposition_ops.cpp
    elementwise_ops.cpp
    functions.cpp
    graph.cpp
    indexing_ops.cpp
    origin.cpp
    queries.cpp
    random.cpp
    scan_builder.cpp
    scan_cut.cpp
    scan_ops.cpp
    sequence_ops.cpp
    structure_ops.cpp
    tensor.cpp
    tidy.cpp
    view_ops.cpp
    window.cpp
  LINKS dtc_support
  DEPENDS dtc_graph_generated dtc_graph_base_generated)
