dtc_pass_library(dtc_batch
  SOURCES
    accumulate.cpp
    draws.cpp
    lower_checks.cpp
    mask_rows.cpp
    micro_axis.cpp
    repeat_micro_batch.cpp
    shares.cpp
    total_metrics.cpp
  LINKS dtc_sharding)
