dtc_pass_library(dtc_structure
  SOURCES
    block_instances.cpp
    conditions.cpp
    form_branches.cpp
    form_loops.cpp
    guards.cpp
    inline_calls.cpp
    outline_blocks.cpp
    region_body.cpp
    specialize.cpp
  LINKS dtc_analysis)
