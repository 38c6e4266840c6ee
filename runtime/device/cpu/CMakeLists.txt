# Only oneDNN's headers are needed here. The library is loaded for products of bf16.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h REQUIRED)

add_library(dtc_cpu_device STATIC
  attention.cpp
  bf16_gemm.cpp
  ceilings.cpp
  convolution.cpp
  cpu_device.cpp
  decomposition.cpp
  generated_code.cpp
  half_gemm.cpp
  host.cpp
  mapped_memory.cpp
  matmul.cpp
  multiplier.cpp
  offload_file.cpp
  streams.cpp
  thread_pool.cpp
  vector/avx2.cpp
  vector/avx512.cpp
  vector/kernels.cpp
  vector/sse.cpp
)
target_include_directories(dtc_cpu_device SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
target_link_libraries(dtc_cpu_device PUBLIC dtc_comm dtc_plan Threads::Threads)
