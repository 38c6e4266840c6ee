add_library(dtc_executor STATIC executor.cpp segments.cpp tensors.cpp)
target_link_libraries(dtc_executor PUBLIC dtc_comm dtc_plan PRIVATE dtc_cpu_device dtc_cuda_device)
