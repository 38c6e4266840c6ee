find_library(ARCHIVE_LIBRARY archive REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)

add_library(dtc_data STATIC
  batches.cpp
  catalog.cpp
  examples.cpp
  fingerprint.cpp
  formats/arrays.cpp
  formats/cifar.cpp
  formats/idx.cpp
  formats/image_folder.cpp
  formats/image_text.cpp
  formats/pair_tables.cpp
  formats/text_files.cpp
  formats/tfrecord.cpp
  formats/token_streams.cpp
  formats/web_dataset.cpp
  image/jpeg.cpp
  image/picture.cpp
  image/png.cpp
  image/rand_augment.cpp
  image/resize.cpp
  image/steps.cpp
  input_loader.cpp
  io/bytes.cpp
  io/paths.cpp
  io/record_index.cpp
  io/stored_array.cpp
  io/text_reader.cpp
  io/unpacker.cpp
  loader.cpp
  names.cpp
  parsers/csv.cpp
  parsers/npy.cpp
  parsers/npz.cpp
  parsers/pickle.cpp
  parsers/tar.cpp
  parsers/tf_example.cpp
  permutation.cpp
  pipeline.cpp
  preview.cpp
  random.cpp
  resources.cpp
  text/captions.cpp
  text/mask_tokens.cpp
  text/vocabulary.cpp
)
target_link_libraries(dtc_data PUBLIC dtc_comm dtc_plan dtc_recipe
                               PRIVATE JPEG::JPEG PNG::PNG ZLIB::ZLIB ${ARCHIVE_LIBRARY}
                                       ${ZIP_LIBRARY} nlohmann_json::nlohmann_json)
