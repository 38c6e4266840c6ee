# Only NVIDIA's headers are needed here. Each library is loaded when a plan needs it.
if(DTC_HAS_CUDA)
  add_library(dtc_cuda_device STATIC
    attention.cpp
    convolution.cpp
    cuda_device.cpp
    cudnn.cpp
    cudnn_graph.cpp
    decomposition.cpp
    driver.cpp
    gpu.cpp
    kernels.cpp
    libraries.cpp
    library_search.cpp
    matmul.cpp
    nccl_collectives.cpp
    ptx_module.cpp
    staging.cpp
    streams.cpp
    tuner.cpp
  )
  target_link_libraries(dtc_cuda_device PRIVATE dtc_cuda_headers dtc_cudnn_frontend)
  # cudnn-frontend is slow to optimise, and runs only until a step has been captured.
  set_source_files_properties(attention.cpp convolution.cpp cudnn_graph.cpp
                              PROPERTIES COMPILE_OPTIONS -O0)
else()
  add_library(dtc_cuda_device STATIC no_toolkit.cpp)
endif()
target_link_libraries(dtc_cuda_device PUBLIC dtc_launch dtc_plan Threads::Threads)
