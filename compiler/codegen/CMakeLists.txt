dtc_mlir_library(dtc_codegen
  SOURCES
    codegen.cpp
    common/body.cpp
    common/elements.cpp
    common/functions.cpp
    common/lanes.cpp
    cpu/link.cpp
    cpu/machine_code.cpp
    cpu/memory.cpp
    cpu/processor.cpp
    cpu/tiling.cpp
    cpu/transcendental.cpp
    cpu/vectorize.cpp
  LINKS dtc_kernel dtc_plan lldELF lldCommon)
