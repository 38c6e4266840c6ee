# Only oneDNN's headers are needed here. The library is loaded when a plan has a large product.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h REQUIRED)

add_library(dtc_cpu_device STATIC
  attention.cpp
  ceilings.cpp
  correlation.cpp
  cpu_device.cpp
  decomposition.cpp
  generated_code.cpp
  half_gemm.cpp
  host.cpp
  library_gemm.cpp
  matmul.cpp
  offload_file.cpp
  small_gemm.cpp
  streams.cpp
  thread_pool.cpp
  vector/avx2.cpp
  vector/avx512.cpp
  vector/kernels.cpp
  vector/sse.cpp
)
target_include_directories(dtc_cpu_device SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
target_link_libraries(dtc_cpu_device PUBLIC dtc_comm dtc_plan Threads::Threads)
