dtc_unit_test(kernel_test MLIR
  SOURCES experiment.cpp expansions_test.cpp functions_test.cpp random_graph_test.cpp
  LINKS dtc_fusion dtc_codegen ${CMAKE_DL_LIBS})
