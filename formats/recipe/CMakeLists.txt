add_library(dtc_recipe STATIC
  byte_count.cpp
  loop_tables.cpp
  data_table.cpp
  overrides.cpp
  provenance.cpp
  recipe.cpp
  setting.cpp
  table_reader.cpp
  transforms_table.cpp
)
target_link_libraries(dtc_recipe PUBLIC dtc_support
                                 PRIVATE nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
