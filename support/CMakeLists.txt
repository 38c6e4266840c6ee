find_library(XXHASH_LIBRARY xxhash REQUIRED)

add_library(dtc_support STATIC
  checksum.cpp
  convert.cpp
  crc32c.cpp
  file.cpp
  file_kind.cpp
  halves.cpp
  home.cpp
  installation.cpp
  nearest_name.cpp
  outcome.cpp
  outputs.cpp
  process.cpp
  shared_library.cpp
  source_file.cpp
  tensor_spec.cpp
  text.cpp
  text_decoder.cpp
  versions.cpp
)
set_source_files_properties(versions.cpp PROPERTIES
                            COMPILE_DEFINITIONS DTC_VERSION="${PROJECT_VERSION}")
target_link_libraries(dtc_support PUBLIC fmt::fmt
                                  PRIVATE nlohmann_json::nlohmann_json ${XXHASH_LIBRARY})
