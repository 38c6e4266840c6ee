add_library(dtc_torch_archive STATIC
  archive/archive.cpp
  archive/dropped_assignment.cpp
  archive/overlaps.cpp
  archive/program.cpp
  archive/provenance.cpp
  archive/schema.cpp
  archive/zip_directory.cpp
)
target_link_libraries(dtc_torch_archive PUBLIC dtc_support
                                        PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB)

dtc_mlir_library(dtc_torch
  SOURCES
    diagnosis.cpp
    forward_pass.cpp
    hints.cpp
    input_binding.cpp
    mutable_tensor.cpp
    operator_table.cpp
    state_table.cpp
    torch_model.cpp
  LINKS dtc_torch_archive dtc_lang dtc_recipe)
