add_library(dtc_budget STATIC budget/fit.cpp budget/search.cpp)
target_link_libraries(dtc_budget PUBLIC dtc_inspect dtc_recipe PRIVATE dtc_data)

dtc_mlir_library(dtc_compile_recipe
  SOURCES compile_dump.cpp compile_options.cpp compile_recipe.cpp micro_batches.cpp model_files.cpp
  LINKS dtc_budget dtc_compiler dtc_step dtc_torch_archive dtc_train)

dtc_mlir_library(dtc_init SOURCES init.cpp LINKS dtc_lang)

add_executable(dtc main.cpp)
target_link_libraries(dtc PRIVATE dtc_compile_recipe dtc_checkpoint dtc_init dtc_page dtc_tools_common)
# `dtc train` hands over to it.
add_dependencies(dtc dtc-run)
