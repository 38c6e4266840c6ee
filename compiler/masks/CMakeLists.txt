dtc_pass_library(dtc_masks
  SOURCES
    affine.cpp
    comparison.cpp
    recognize_masks.cpp
  LINKS dtc_graph)
