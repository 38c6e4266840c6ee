// RUN: dtc-opt %s --form-convolutions | FileCheck %s

// The image is transposed on its way in and on its way out, and not between the convolutions.
// CHECK: kernel.convolution @[[BLUR:.*]] f32 output x [2, 3, 1, 1, 10] w [4, 3, 1, 1, 3]
// CHECK-SAME: y [2, 4, 1, 1, 10] {{.*}} groups 1 channels_last panel 16{{$}}
// CHECK: graph.transpose %{{.*}} [0, 2, 1] : tensor<2x3x10xf32> -> tensor<2x10x3xf32>
// CHECK: %[[Y:.*]] = kernel.call @[[BLUR]]
// CHECK: %[[BIAS:.*]] = graph.broadcast %{{.*}} [2] : tensor<4xf32> -> tensor<2x10x4xf32>
// CHECK: %[[SUM:.*]] = graph.map add(%[[Y]], %[[BIAS]])
// CHECK: %[[HALF:.*]] = graph.slice %[[SUM]] from [0, 1, 0] by [1, 2, 1]
// CHECK: %[[Z:.*]] = graph.dot %[[HALF]], {{.*}} -> tensor<2x5x6xf32>
// CHECK: graph.transpose %[[Z]] [0, 2, 1]
graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<2x3x10xf32>
  %w = graph.constant dense<1.0> : tensor<4x3x3xf32>
  %bias = graph.constant dense<1.0> : tensor<4xf32>
  %pointwise = graph.constant dense<1.0> : tensor<6x4x1xf32>
  %y = graph.convolve output from %x, %w strides [1] padding [1] dilations [1] groups 1
      : (tensor<2x3x10xf32>, tensor<4x3x3xf32>) -> tensor<2x4x10xf32>
  %biases = graph.broadcast %bias [1] : tensor<4xf32> -> tensor<2x4x10xf32>
  %sum = graph.map add(%y, %biases) : tensor<2x4x10xf32>
  %half = graph.slice %sum from [0, 0, 1] by [1, 1, 2] : tensor<2x4x10xf32> -> tensor<2x4x5xf32>
  %z = graph.convolve output from %half, %pointwise strides [1] padding [0] dilations [1] groups 1
      : (tensor<2x4x5xf32>, tensor<6x4x1xf32>) -> tensor<2x6x5xf32>
  graph.output "z", %z : tensor<2x6x5xf32>
}
