dtc_mlir_library(dtc_emit
  SOURCES dataflow.cpp emit.cpp form_procedures.cpp job.cpp members.cpp
  LINKS dtc_buffers dtc_plan)
