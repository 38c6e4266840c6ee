dtc_mlir_library(dtc_target SOURCES slow_paths.cpp LINKS dtc_graph)
