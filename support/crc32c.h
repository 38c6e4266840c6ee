#pragma once

#include <cstdint>
#include <string_view>

namespace dtc {

/// The checksum of TFRecord files and TensorBoard's logs: CRC-32C, rotated and offset.
uint32_t maskedCrc32c(std::string_view bytes);

} // namespace dtc
