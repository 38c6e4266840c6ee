add_library(dtc_thread_ranks STATIC thread_ranks.cpp)
target_link_libraries(dtc_thread_ranks PUBLIC dtc_comm Threads::Threads)

add_library(dtc_sample_kernels MODULE sample_kernels.cpp)
set_target_properties(dtc_sample_kernels PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(dtc_plan_builder STATIC plan_builder.cpp twin_plans.cpp)
target_link_libraries(dtc_plan_builder PUBLIC dtc_executor)
target_compile_definitions(dtc_plan_builder
                           PRIVATE DTC_SAMPLE_KERNELS="$<TARGET_FILE:dtc_sample_kernels>")
add_dependencies(dtc_plan_builder dtc_sample_kernels)

dtc_unit_test(runtime_test
  SOURCES both_targets_test.cpp checkpoint_test.cpp collectives_test.cpp data_test.cpp executor_test.cpp
          matmul_test.cpp plan_test.cpp procedures_test.cpp train_test.cpp
  LINKS dtc_cpu_device dtc_inspect dtc_plan_builder dtc_thread_ranks dtc_train
        nlohmann_json::nlohmann_json ZLIB::ZLIB)

# One folder below the build's root, like bin/, so that it finds the MPI plugin in lib/.
add_executable(sample_job sample_job.cpp)
target_link_libraries(sample_job PRIVATE dtc_launch)
set_target_properties(sample_job PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)

dtc_unit_test(job_test SOURCES job_test.cpp LINKS dtc_support)
target_compile_definitions(job_test PRIVATE DTC_SAMPLE_JOB="$<TARGET_FILE:sample_job>")
add_dependencies(job_test sample_job)

if(DTC_HAS_CUDA)
  dtc_unit_test(cuda_test SOURCES both_targets_test.cpp cuda_test.cpp LINKS dtc_plan_builder)
  target_compile_definitions(cuda_test PRIVATE DTC_TESTS_GPU)
  add_executable(cuda_collectives_job cuda_collectives_job.cpp)
  target_link_libraries(cuda_collectives_job PRIVATE dtc_plan_builder)
  set_target_properties(cuda_collectives_job PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
  add_test(NAME cuda_collectives_job COMMAND cuda_collectives_job)
  set_tests_properties(cuda_test cuda_collectives_job PROPERTIES
                       ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/cuda-sim)

  add_library(dtc_nvtx_recorder MODULE nvtx_recorder.cpp)
  target_link_libraries(dtc_nvtx_recorder PRIVATE dtc_cuda_headers)
  set_target_properties(dtc_nvtx_recorder PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
