dtc_pass_library(dtc_schedule
  SOURCES
    bucket_collectives.cpp
    hoist_conditions.cpp
    offload/evict.cpp
    offload/offload.cpp
    offload/regions.cpp
    offload/stream_calls.cpp
    offload/transfers.cpp
    offload/update_early.cpp
    overlap.cpp
    schedule.cpp
  LINKS dtc_fusion dtc_plan_dialect)
