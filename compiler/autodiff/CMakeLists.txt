dtc_pass_library(dtc_autodiff
  SOURCES
    autodiff.cpp
    observers.cpp
  LINKS dtc_analysis)
