#include "support/crc32c.h"

#include <bit>
#include <cstring>
#include <nmmintrin.h>

namespace dtc {

__attribute__((target("sse4.2"))) uint32_t maskedCrc32c(std::string_view bytes) {
  constexpr uint32_t kMaskDelta = 0xA282EAD8;
  uint32_t crc = ~uint32_t{0};
  for (uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    crc = static_cast<uint32_t>(_mm_crc32_u64(crc, word));
  }
  for (char byte : bytes)
    crc = _mm_crc32_u8(crc, static_cast<uint8_t>(byte));
  return std::rotr(~crc, 15) + kMaskDelta;
}

} // namespace dtc
