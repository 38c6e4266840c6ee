dtc_pass_library(dtc_autodiff
  SOURCES
    autodiff.cpp
    backward_stages.cpp
    observers.cpp
    reverse_sweep.cpp
    scan.cpp
  LINKS dtc_remat)
