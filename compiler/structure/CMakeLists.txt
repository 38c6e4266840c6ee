dtc_pass_library(dtc_structure
  SOURCES
    conditions.cpp
    form_branches.cpp
    form_loops.cpp
    guards.cpp
    region_body.cpp
  LINKS dtc_analysis)
