dtc_pass_library(dtc_target
  SOURCES cpu.cpp cuda.cpp set_target.cpp slow_paths.cpp target.cpp
  LINKS dtc_kernel dtc_plan_dialect)
