#pragma once

#include "runtime/data/image/raster.h"
#include "runtime/data/random.h"

namespace dtc::data {

/// RandAugment with torchvision's operations and magnitudes, as it applies them through Pillow. The
/// image is grey or RGB.
void randAugment(const transform::RandAugment &step, Random &random, ByteRaster &image);

} // namespace dtc::data
