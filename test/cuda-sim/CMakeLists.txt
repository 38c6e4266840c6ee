# Stand-ins for NVIDIA's libraries, under their real names in build/cuda-sim/. Never installed.

add_library(cuda_sim_options INTERFACE)
target_link_libraries(cuda_sim_options INTERFACE dtc_cuda_headers fmt::fmt Threads::Threads)
# The simulator runs only where it was built. Its arithmetic wraps around and is never fused, as
# in PTX, and it views registers and memory as any type.
target_compile_options(cuda_sim_options INTERFACE
                       -O2 -march=native -fwrapv -ffp-contract=off -fno-math-errno -fno-strict-aliasing)

add_custom_target(cuda-sim)

# cuda_sim_library(NAME SOVERSION source...) builds libNAME.so.SOVERSION.
function(cuda_sim_library name version)
  add_library(cuda_sim_${name} SHARED ${ARGN})
  set_target_properties(cuda_sim_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda-sim)
  target_link_libraries(cuda_sim_${name} PRIVATE cuda_sim_options)
  # Queued work and the device's thread hold code of these libraries, so dlclose must keep it.
  target_link_options(cuda_sim_${name} PRIVATE LINKER:-z,nodelete LINKER:-z,defs)
  if(NOT name STREQUAL cuda)
    target_link_libraries(cuda_sim_${name} PRIVATE cuda_sim_cuda)
  endif()
  add_dependencies(cuda-sim cuda_sim_${name})
endfunction()

cuda_sim_library(cuda 1
  device/gpu.cpp device/memory.cpp device/races.cpp device/scheduler.cpp device/settings.cpp
  device/stream.cpp
  driver/devices.cpp driver/memory.cpp driver/modules.cpp driver/real_cudnn.cpp
  driver/streams.cpp
  libraries/elements.cpp
  ptx/decoder.cpp ptx/float_rules.cpp ptx/integer_rules.cpp ptx/interpreter.cpp
  ptx/memory_rules.cpp ptx/movement_rules.cpp ptx/syntax.cpp ptx/warp_rules.cpp)
cuda_sim_library(cublasLt 13 libraries/cublaslt.cpp)
cuda_sim_library(cudnn 9 libraries/convolution.cpp libraries/cudnn.cpp
  libraries/cudnn_backend.cpp libraries/operation_graph.cpp)
cuda_sim_library(cusolver 12 libraries/cusolver.cpp)
target_link_libraries(cuda_sim_cusolver PRIVATE -l:liblapack.so.3)
cuda_sim_library(nccl 2 libraries/clique.cpp libraries/collectives.cpp libraries/nccl.cpp)

dtc_unit_test(cuda_sim_test
  SOURCES tests/driver_test.cpp tests/kernels_test.cpp tests/libraries_test.cpp tests/nccl_test.cpp
          tests/opcodes_test.cpp
  LINKS cuda_sim_cuda cuda_sim_cublasLt cuda_sim_cudnn cuda_sim_nccl dtc_cuda_headers fmt::fmt)

add_executable(damage-plan tests/damage_plan.cpp)
target_link_libraries(damage-plan PRIVATE dtc_plan)
set_target_properties(damage-plan PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/unit/bin)
