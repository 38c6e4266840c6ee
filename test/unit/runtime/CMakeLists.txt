add_library(dtc_thread_ranks STATIC thread_ranks.cpp)
target_link_libraries(dtc_thread_ranks PUBLIC dtc_comm Threads::Threads)

add_library(dtc_sample_kernels MODULE sample_kernels.cpp)
set_target_properties(dtc_sample_kernels PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

dtc_unit_test(runtime_test
  SOURCES checkpoint_test.cpp collectives_test.cpp data_test.cpp executor_test.cpp
          plan_builder.cpp plan_test.cpp train_test.cpp
  LINKS dtc_cpu_device dtc_inspect dtc_thread_ranks dtc_train nlohmann_json::nlohmann_json
        ZLIB::ZLIB)
add_dependencies(runtime_test dtc_sample_kernels)
set_source_files_properties(plan_builder.cpp PROPERTIES
                            COMPILE_DEFINITIONS DTC_SAMPLE_KERNELS="$<TARGET_FILE:dtc_sample_kernels>")

# One folder below the build's root, like bin/, so that it finds the MPI plugin in lib/.
add_executable(sample_job sample_job.cpp)
target_link_libraries(sample_job PRIVATE dtc_comm)
set_target_properties(sample_job PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)

dtc_unit_test(job_test SOURCES job_test.cpp LINKS dtc_support)
target_compile_definitions(job_test PRIVATE DTC_SAMPLE_JOB="$<TARGET_FILE:sample_job>")
add_dependencies(job_test sample_job)
