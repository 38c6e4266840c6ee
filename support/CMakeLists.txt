find_library(XXHASH_LIBRARY xxhash REQUIRED)

add_library(dtc_support STATIC
  checksum.cpp
  convert.cpp
  crc32c.cpp
  file.cpp
  halves.cpp
  nearest_name.cpp
  outcome.cpp
  process.cpp
  safetensors.cpp
  shared_library.cpp
  tensor_spec.cpp
  text.cpp
)
target_link_libraries(dtc_support PUBLIC fmt::fmt
                                  PRIVATE nlohmann_json::nlohmann_json ${XXHASH_LIBRARY})
