# With build/faulty-lapack/ in LD_LIBRARY_PATH, this stands in front of the real library.
add_library(faulty-lapack SHARED faulty_lapack.cpp)
set_target_properties(faulty-lapack PROPERTIES OUTPUT_NAME lapack SOVERSION 3
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/faulty-lapack)
target_link_libraries(faulty-lapack PRIVATE ${CMAKE_DL_LIBS}
                      -Wl,--push-state,--no-as-needed -l:libopenblas.so.0 -Wl,--pop-state)
