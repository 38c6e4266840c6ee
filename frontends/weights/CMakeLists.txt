# dtc-run links this library, so it must stay free of LLVM.
add_library(dtc_weights STATIC
  experts.cpp
  file_tensor.cpp
  locate.cpp
  mismatches.cpp
  rules.cpp
  weights_file.cpp
)
target_link_libraries(dtc_weights PUBLIC dtc_checkpoint dtc_recipe
                                  PRIVATE nlohmann_json::nlohmann_json)
