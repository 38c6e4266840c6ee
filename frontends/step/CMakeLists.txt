dtc_mlir_library(dtc_step
  SOURCES
    import.cpp
    inputs.cpp
    parameters.cpp
    published_weights.cpp
    update.cpp
  LINKS dtc_data dtc_lang dtc_recipe dtc_torch dtc_weights)
