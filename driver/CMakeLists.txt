add_library(dtc_budget STATIC budget/fit.cpp budget/search.cpp strategy.cpp)
target_link_libraries(dtc_budget PUBLIC dtc_inspect dtc_recipe)

dtc_mlir_library(dtc_import_recipe
  SOURCES data_shapes.cpp import_recipe.cpp
  LINKS dtc_data dtc_step)

dtc_mlir_library(dtc_driver
  SOURCES compile_dump.cpp compile_options.cpp compile_recipe.cpp micro_batches.cpp model_files.cpp
  LINKS dtc_budget dtc_compiler dtc_import_recipe dtc_torch_archive)
