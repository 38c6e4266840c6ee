dtc_pass_library(dtc_structure
  SOURCES
    block_instances.cpp
    conditions.cpp
    form_branches.cpp
    form_loops.cpp
    inline_calls.cpp
    lower_conditional_writes.cpp
    outline_blocks.cpp
    region_body.cpp
    specialize.cpp
  LINKS dtc_analysis)
