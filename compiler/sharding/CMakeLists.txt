dtc_pass_library(dtc_sharding
  SOURCES
    mesh.cpp
    partition/partition.cpp
    partition/report_copies.cpp
    partition/reshard.cpp
    propagate/experts.cpp
    propagate/insert_reshards.cpp
    propagate/programs.cpp
    propagate/propagate_placements.cpp
    propagate/solver.cpp
    propagate/split_weights.cpp
    propagate/stacks.cpp
    propagate/stored_state.cpp
    propagate/strand.cpp
    propagate/weight_analysis.cpp
  LINKS dtc_analysis dtc_simplify)
