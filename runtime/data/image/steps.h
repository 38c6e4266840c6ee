// The transforms of images, as torchvision defines them.
#pragma once

#include "runtime/data/image/picture.h"
#include "runtime/data/random.h"

namespace dtc::data {

/// The size after `steps` of an image of `size`. If that is absent, the size that any image gets,
/// unless it depends on the image.
std::optional<Extent> sizeAfter(std::span<const transform::ImageStep> steps,
                                std::optional<Extent> size);

/// Applies `steps` and writes the planes of the result, unless its size is not `expected`. Returns
/// that size. Each step draws from a stream of its own.
Extent transformImage(std::span<const transform::ImageStep> steps, const Random &random,
                      Picture &picture, Extent expected, std::span<float> planes);

} // namespace dtc::data
