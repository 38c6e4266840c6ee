dtc_pass_library(dtc_buffers
  SOURCES
    arena.cpp
    assign_buffers.cpp
    assign_streams.cpp
    dataflow.cpp
    local_search.cpp
    occupancy.cpp
    packing.cpp
    transfer_commands.cpp
  LINKS dtc_analysis dtc_plan_dialect dtc_target)
