add_library(dtc_checkpoint STATIC
  blocks.cpp
  checkpoint.cpp
  export.cpp
  manifest.cpp
  pieces.cpp
  references.cpp
  saver.cpp
  store.cpp
)
target_link_libraries(dtc_checkpoint PUBLIC dtc_executor dtc_launch dtc_weights PRIVATE nlohmann_json::nlohmann_json)
