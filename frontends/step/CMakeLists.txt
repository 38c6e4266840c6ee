dtc_mlir_library(dtc_step
  SOURCES
    carried_state.cpp
    counters.cpp
    idle_keys.cpp
    import.cpp
    layers.cpp
    metrics.cpp
    optimizer_state.cpp
    parameter_sums.cpp
    parameters.cpp
    preconditioner.cpp
    published_weights.cpp
    rules.cpp
    split_rules.cpp
    update.cpp
  LINKS dtc_dist dtc_lang dtc_recipe dtc_torch dtc_weights)
