// RUN: dtc-opt %s --split-input-file --form-convolutions=tf32 | FileCheck %s

// A line becomes an image of height 1.
// CHECK: kernel.convolution @[[FORWARD:.*]] f32 output x [8, 3, 1, 10] w [4, 3, 1, 3] y [8, 4, 1, 5]
// CHECK-SAME: strides [1, 2] padding [0, 1] dilations [1, 1] groups 1 tf32
// CHECK: kernel.convolution @[[BACK:.*]] f32 input x
// CHECK: kernel.convolution @[[TAPS:.*]] f32 weight x
graph.program "train" batch 8 {
  // CHECK: %[[X:.*]] = graph.input "x"
  // CHECK: %[[W:.*]] = graph.input "w"
  %x = graph.input "x" : tensor<8x3x10xf32>
  %w = graph.input "w" : tensor<4x3x3xf32>
  // CHECK: %[[Y:.*]] = kernel.call @[[FORWARD]](%[[X]], %[[W]])
  %y = graph.convolve output from %x, %w strides [2] padding [1] dilations [1] groups 1
      : (tensor<8x3x10xf32>, tensor<4x3x3xf32>) -> tensor<8x4x5xf32>
  // CHECK: kernel.call @[[BACK]](%[[Y]], %[[W]])
  %dx = graph.convolve input from %w, %y strides [2] padding [1] dilations [1] groups 1
      : (tensor<4x3x3xf32>, tensor<8x4x5xf32>) -> tensor<8x3x10xf32>
  // CHECK: kernel.call @[[TAPS]](%[[X]], %[[Y]])
  %dw = graph.convolve weight from %x, %y strides [2] padding [1] dilations [1] groups 1
      : (tensor<8x3x10xf32>, tensor<8x4x5xf32>) -> tensor<4x3x3xf32>
}

// -----

// CHECK-NOT: kernel.
graph.program "train" batch 8 {
  %x = graph.input "x" : tensor<8x3x10xf32>
  %w = graph.input "w" : tensor<4x3x3xf32>
  // The output is not the size that cuDNN expects.
  %short = graph.convolve output from %x, %w strides [1] padding [0] dilations [1] groups 1
      : (tensor<8x3x10xf32>, tensor<4x3x3xf32>) -> tensor<8x4x6xf32>
  %dilated = graph.convolve weight from %x, %short strides [1] padding [0] dilations [2] groups 1
      : (tensor<8x3x10xf32>, tensor<8x4x6xf32>) -> tensor<4x3x3xf32>
  %padded = graph.convolve output from %x, %w strides [1] padding [3] dilations [1] groups 1
      : (tensor<8x3x10xf32>, tensor<4x3x3xf32>) -> tensor<8x4x14xf32>
  %d = graph.input "d" : tensor<1x1x3xf64>
  %double = graph.convolve output from %d, %d strides [1] padding [0] dilations [1] groups 1
      : (tensor<1x1x3xf64>, tensor<1x1x3xf64>) -> tensor<1x1x1xf64>
}
