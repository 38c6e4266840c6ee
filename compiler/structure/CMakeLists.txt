dtc_pass_library(dtc_structure
  SOURCES
    block_instances.cpp
    conditions.cpp
    fission_scans.cpp
    form_branches.cpp
    form_loops.cpp
    inline_calls.cpp
    lower_conditional_writes.cpp
    lower_scans.cpp
    outline_blocks.cpp
    outline_policy.cpp
    region_body.cpp
    specialize.cpp
    unroll_scans.cpp
    vectorize.cpp
  LINKS dtc_analysis dtc_target)
