add_library(dtc_weights STATIC
  blocks.cpp
  experts.cpp
  file_tensor.cpp
  locate.cpp
  mismatches.cpp
  pieces.cpp
  rules.cpp
  safetensors.cpp
  stored_part.cpp
  weights_file.cpp
)
target_link_libraries(dtc_weights PUBLIC dtc_plan dtc_recipe
                                  PRIVATE nlohmann_json::nlohmann_json)
