foreach(folder analysis target interpreter structure masks precision autodiff simplify remat sharding
        batch fusion schedule buffers codegen emit)
  add_subdirectory(${folder})
endforeach()

dtc_tablegen(dtc_passes_generated passes.td "passes.h.inc -gen-pass-decls -name Dtc")
dtc_mlir_library(dtc_compiler
  SOURCES dumps.cpp pipeline.cpp stages.cpp
  LINKS dtc_autodiff dtc_batch dtc_codegen dtc_emit dtc_masks dtc_precision dtc_remat dtc_schedule
        dtc_simplify
  DEPENDS dtc_passes_generated)
