dtc_pass_library(dtc_batch
  SOURCES
    accumulate.cpp
    contributions.cpp
    coupling.cpp
    draws.cpp
    lower_checks.cpp
    mask_rows.cpp
    micro_axis.cpp
    repeat_micro_batch.cpp
    total_metrics.cpp
  LINKS dtc_sharding)
