// RUN: dtc-opt %s --split-input-file --set-target=name=cuda --form-convolutions | FileCheck %s

// Plain f32 keeps its channels first. A line becomes an image of height 1.
// CHECK: kernel.convolution @[[FORWARD:.*]] f32 output x [8, 3, 1, 10] w [4, 3, 1, 3] y [8, 4, 1, 5]
// CHECK-SAME: strides [1, 2] padding [0, 1] dilations [1, 1] groups 1 {workspace = 144 : si64}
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

// The first layer folds its stride into the channels: 3 * 2 of them, padded to 8. The second reads
// the first's result as it is.
// CHECK: kernel.convolution @[[STEM:.*]] bf16 output x [2, 8, 1, 11] w [8, 8, 1, 4] y [2, 8, 1, 8]
// CHECK-SAME: strides [1, 1] padding [0, 0] dilations [1, 1] groups 1 channels_last
// CHECK: %[[Y:.*]] = kernel.call @[[STEM]]
// CHECK: %[[SIZES:.*]] = graph.map abs(%[[Y]]) : tensor<2x8x8xbf16>
// CHECK: kernel.call @{{.*}}(%[[SIZES]],
graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<2x3x16xbf16>
  %w = graph.constant dense<1.0> : tensor<8x3x7xbf16>
  %v = graph.constant dense<1.0> : tensor<16x8x1xbf16>
  %y = graph.convolve output from %x, %w strides [2] padding [3] dilations [1] groups 1
      : (tensor<2x3x16xbf16>, tensor<8x3x7xbf16>) -> tensor<2x8x8xbf16>
  %sizes = graph.map abs(%y) : tensor<2x8x8xbf16>
  %z = graph.convolve output from %sizes, %v strides [1] padding [0] dilations [1] groups 1
      : (tensor<2x8x8xbf16>, tensor<16x8x1xbf16>) -> tensor<2x16x8xbf16>
}

// -----

graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<2x16x9xbf16>
  %w = graph.constant dense<1.0> : tensor<16x1x3xbf16>
  // cuDNN has kernels for a depthwise convolution.
  // CHECK: output x [2, 16, 1, 9] w [16, 1, 1, 3] {{.*}} groups 16 channels_last
  %y = graph.convolve output from %x, %w strides [1] padding [1] dilations [1] groups 16
      : (tensor<2x16x9xbf16>, tensor<16x1x3xbf16>) -> tensor<2x16x9xbf16>
  // A dilated one has its groups merged, eight at a time.
  // CHECK: weight x [2, 16, 1, 9] w [16, 8, 1, 3] {{.*}} groups 2 channels_last
  %dw = graph.convolve weight from %x, %y strides [1] padding [2] dilations [2] groups 16
      : (tensor<2x16x9xbf16>, tensor<2x16x9xbf16>) -> tensor<16x1x3xbf16>
  // Nine outputs reach 11 of these 14 inputs, so the rest are zeros.
  // CHECK: input x [2, 16, 1, 11] w [16, 1, 1, 3] y [2, 16, 1, 9]
  %dx = graph.convolve input from %w, %y strides [1] padding [0] dilations [1] groups 16
      : (tensor<16x1x3xbf16>, tensor<2x16x9xbf16>) -> tensor<2x16x14xbf16>
}

// -----

// The weight's gradient is found for each half of the 2^31 elements. f64 is left alone.
// CHECK: kernel.convolution @[[HALF:.*]] bf16 weight x [1024, 64, 1, 16384]
// CHECK-COUNT-2: kernel.call @[[HALF]]
// CHECK: graph.map add({{.*}}) : tensor<64x1x64xf32>
// CHECK: graph.convolve {{.*}} -> tensor<1x1x1xf64>
graph.program "train" batch 2048 {
  %x = graph.input "x" : tensor<2048x64x16384xbf16>
  %dw = graph.convolve weight from %x, %x strides [1] padding [0] dilations [1] groups 1
      : (tensor<2048x64x16384xbf16>, tensor<2048x64x16384xbf16>) -> tensor<64x64x1xf32>
  %d = graph.constant dense<1.0> : tensor<1x1x3xf64>
  %double = graph.convolve output from %d, %d strides [1] padding [0] dilations [1] groups 1
      : (tensor<1x1x3xf64>, tensor<1x1x3xf64>) -> tensor<1x1x1xf64>
}
