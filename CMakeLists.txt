cmake_minimum_required(VERSION 3.25)
project(dtc VERSION 0.1.0 LANGUAGES C CXX) # LLVM's package needs C enabled.

include(cmake/toolchain.cmake)
include(cmake/mlir.cmake)
include(cmake/cuda.cmake)

enable_testing()

# In dependency order: each layer links only to those above it.
add_subdirectory(support)
add_subdirectory(runtime)
add_subdirectory(dialects)
add_subdirectory(compiler)
add_subdirectory(frontends)
add_subdirectory(tools)
add_subdirectory(test)
