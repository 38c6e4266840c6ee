dtc_pass_library(dtc_precision
  SOURCES
    compress_gradients.cpp
    lower_precision.cpp
    narrow_products.cpp
    rounding.cpp
    scale_loss.cpp
  LINKS dtc_analysis)
