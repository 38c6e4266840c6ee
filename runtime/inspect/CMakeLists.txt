add_library(dtc_inspect STATIC
  costs.cpp
  estimate.cpp
  hardware.cpp
  inspect.cpp
  largest_buffers.cpp
  profile.cpp
  work.cpp
)
target_link_libraries(dtc_inspect PUBLIC dtc_plan PRIVATE dtc_data nlohmann_json::nlohmann_json)
