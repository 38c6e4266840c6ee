dtc_mlir_library(dtc_interpreter SOURCES interpreter.cpp LINKS dtc_dist)
