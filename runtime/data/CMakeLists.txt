# The shared libarchive loads libxml2 and 35 MB of ICU, for formats that dtc does not read.
find_library(STATIC_ARCHIVE_LIBRARY libarchive.a REQUIRED)
find_package(BZip2 REQUIRED)
find_package(LibLZMA REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)
find_library(STB_LIBRARY stb REQUIRED)
find_library(WEBP_LIBRARY webp REQUIRED)
find_library(WEBP_DEMUX_LIBRARY webpdemux REQUIRED)
find_package(GIF REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
# The shared libtiff loads libjbig, which is under the GPL. image/tiff.cpp leaves that codec out.
find_library(STATIC_TIFF_LIBRARY libtiff.a REQUIRED)
find_library(DEFLATE_LIBRARY deflate REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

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
  formats/source.cpp
  formats/text_files.cpp
  formats/tfrecord.cpp
  formats/token_streams.cpp
  formats/web_dataset.cpp
  image/bmp.cpp
  image/decoders.cpp
  image/gif.cpp
  image/jpeg.cpp
  image/picture.cpp
  image/png.cpp
  image/rand_augment.cpp
  image/resize.cpp
  image/steps.cpp
  image/tiff.cpp
  image/webp.cpp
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
  text/captions.cpp
  text/mask_tokens.cpp
  text/vocabulary.cpp
)
target_include_directories(dtc_data SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(dtc_data PUBLIC dtc_comm dtc_plan dtc_recipe dtc_weights
                               PRIVATE ${STATIC_TIFF_LIBRARY} ${DEFLATE_LIBRARY}
                                       GIF::GIF JPEG::JPEG PNG::PNG ${STB_LIBRARY}
                                       ${WEBP_DEMUX_LIBRARY} ${WEBP_LIBRARY}
                                       ${STATIC_ARCHIVE_LIBRARY} BZip2::BZip2 LibLZMA::LibLZMA
                                       ${ZSTD_LIBRARY} ZLIB::ZLIB
                                       ${ZIP_LIBRARY} nlohmann_json::nlohmann_json)
