# dtc_unit_test(NAME SOURCES file... LINKS target... [MLIR]) builds build/test/unit/bin/NAME.
function(dtc_unit_test name)
  cmake_parse_arguments(ARG "MLIR" "" "SOURCES;LINKS" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINKS} GTest::gmock GTest::gtest_main)
  set_target_properties(${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/unit/bin)
  if(ARG_MLIR)
    target_link_libraries(${name} PRIVATE dtc_mlir)
    target_precompile_headers(${name} REUSE_FROM dtc_mlir_pch)
    target_compile_options(${name} PRIVATE -fPIC) # As the precompiled header is.
  else()
    target_compile_options(${name} PRIVATE -O1)
  endif()
  add_test(NAME ${name} COMMAND ${name})
endfunction()

add_subdirectory(runtime)
add_subdirectory(frontends)
add_subdirectory(kernel)
add_subdirectory(compiler)
add_subdirectory(support)
