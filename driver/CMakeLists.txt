add_library(dtc_budget STATIC budget/fit.cpp budget/search.cpp)
target_link_libraries(dtc_budget PUBLIC dtc_inspect dtc_recipe PRIVATE dtc_data)

dtc_mlir_library(dtc_driver
  SOURCES compile_dump.cpp compile_options.cpp compile_recipe.cpp micro_batches.cpp model_files.cpp
  LINKS dtc_budget dtc_compiler dtc_step dtc_torch_archive dtc_checkpoint)
