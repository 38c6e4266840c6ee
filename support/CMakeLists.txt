add_library(dtc_support STATIC
  tensor_spec.cpp
)
target_link_libraries(dtc_support PUBLIC fmt::fmt)
