dtc_pass_library(dtc_remat
  SOURCES
    min_cut.cpp
    recompute.cpp
    recompute_choice.cpp
    segments.cpp
  LINKS dtc_structure)
