dtc_unit_test(compiler_test MLIR
  SOURCES form_procedures_test.cpp gradients_test.cpp graph_test_support.cpp layouts_test.cpp packing_test.cpp random_step.cpp
  LINKS dtc_compiler dtc_executor dtc_interpreter dtc_thread_ranks)

if(DTC_HAS_CUDA)
  dtc_test_on_cuda(compiler_test Seeds/Compiled.*)
endif()
