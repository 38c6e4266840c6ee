find_library(ZIP_LIBRARY zip REQUIRED)

add_library(dtc_data STATIC
  arrays.cpp
  dataset.cpp
  examples.cpp
  idx.cpp
  input_loader.cpp
  npz.cpp
  permutation.cpp
)
target_link_libraries(dtc_data PUBLIC dtc_plan PRIVATE ZLIB::ZLIB ${ZIP_LIBRARY})
