add_executable(dtc-opt main.cpp)
target_link_libraries(dtc-opt PRIVATE dtc_compiler)
target_precompile_headers(dtc-opt REUSE_FROM dtc_mlir_pch)
