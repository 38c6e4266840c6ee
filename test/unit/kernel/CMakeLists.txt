dtc_unit_test(kernel_test MLIR
  SOURCES decomposition_test.cpp experiment.cpp expansions_test.cpp functions_test.cpp
          mappings_test.cpp random_graph_test.cpp
  LINKS dtc_fusion dtc_codegen ${CMAKE_DL_LIBS})

if(DTC_HAS_CUDA)
  target_sources(kernel_test PRIVATE gpu_machine.cpp)
  target_link_libraries(kernel_test PRIVATE dtc_cuda_device dtc_cuda_headers)
  set_source_files_properties(experiment.cpp PROPERTIES COMPILE_DEFINITIONS DTC_HAS_CUDA)
  dtc_test_on_cuda(kernel_test -*OnTheOldestProcessor*)
endif()
