cmake_minimum_required(VERSION 3.25)
project(dtc VERSION 0.1.0 LANGUAGES C CXX) # LLVM's package needs C enabled.

include(cmake/toolchain.cmake)
include(cmake/sanitizers.cmake)
include(cmake/mlir.cmake)
include(cmake/cuda.cmake)
include(cmake/layers.cmake)

enable_testing()

add_subdirectory(support)
add_subdirectory(formats)
add_subdirectory(runtime)
add_subdirectory(report)
add_subdirectory(dialects)
add_subdirectory(compiler)
add_subdirectory(frontends)
add_subdirectory(driver)
add_subdirectory(tools)
add_subdirectory(api)
add_subdirectory(examples/own-batches EXCLUDE_FROM_ALL) # For linting; a test builds it as users do.
add_subdirectory(test)

dtc_check_links(${PROJECT_SOURCE_DIR})
add_custom_target(check-includes ALL COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
                  -P ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake VERBATIM)
add_dependencies(dtc-run check-includes)

include(cmake/install.cmake)
