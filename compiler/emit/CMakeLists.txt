dtc_mlir_library(dtc_emit
  SOURCES emit.cpp form_procedures.cpp job.cpp members.cpp
  LINKS dtc_buffers dtc_plan)
