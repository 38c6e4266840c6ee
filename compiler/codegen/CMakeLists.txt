dtc_mlir_library(dtc_codegen
  SOURCES
    codegen.cpp
    cpu/elements.cpp
    cpu/functions.cpp
    cpu/lanes.cpp
    cpu/link.cpp
    cpu/machine_code.cpp
    cpu/memory.cpp
    cpu/processor.cpp
    cpu/tiling.cpp
    cpu/transcendental.cpp
    cpu/vectorize.cpp
  LINKS dtc_kernel dtc_plan lldELF lldCommon)
