// Convolutions of images whose channels are last, for the runtime's own kernels. Images are [batch,
// positions..., groups * channels], and filters [groups, taps..., channels, outputs].
#pragma once

#include "compiler/fusion/kernel_table.h"

namespace dtc::fusion {

/// Position t and tap k of a dimension meet the image at t * stride + k * dilation - padding.
struct Sliding {
  graph::Dims positions, taps, strides, dilations, padding;
};

/// The image that the filters make, summed in f32 and rounded to `type`.
graph::Tensor convolveChannelsLast(graph::Tensor image, graph::Tensor filters,
                                   const Sliding &sliding, mlir::Type type, KernelTable &table);

/// The gradient of the filters, in f32, from that of what they made.
graph::Tensor filterGradient(graph::Tensor image, graph::Tensor gradient, int64_t groups,
                             const Sliding &sliding, KernelTable &table);

/// A view of the padded image, in which its spatial dimensions, from `first` on, become the taps
/// and then the positions.
graph::Tensor patchesOf(graph::Tensor image, int64_t first, const Sliding &sliding);

/// Gives a product of 16-bit operands another type of result.
inline graph::Tensor summedAs(mlir::Type type, graph::Tensor product) {
  product.value().setType(product.type().clone(type));
  return product;
}

} // namespace dtc::fusion
