// RUN: dtc-opt %s --split-input-file --expand-primitives | FileCheck %s
// RUN: dtc-opt %s --split-input-file --set-target=name=cuda --expand-primitives=mixed-precision \
// RUN:   | FileCheck %s --check-prefix=TINY

// A product of f32 matrices stays, and one with a vector becomes a sum.
// CHECK-LABEL: graph.program "train"
graph.program "train" batch 8 {
  %x = graph.input "x" : tensor<8x4xf32>
  %v = graph.input "v" : tensor<4xf32>
  // CHECK: graph.dot
  %gram = graph.dot %x, %x batch [] x [] contract [1] x [1]
      : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<8x8xf32>
  // CHECK-NEXT: graph.broadcast %{{.*}} [1] : tensor<4xf32> -> tensor<8x4xf32>
  // CHECK-NEXT: graph.map mul
  // CHECK-NEXT: graph.reduce sum %{{.*}} [1]
  %y = graph.dot %x, %v batch [] x [] contract [1] x [0]
      : (tensor<8x4xf32>, tensor<4xf32>) -> tensor<8xf32>
}

// -----

// CHECK-LABEL: graph.program "train"
graph.program "train" batch 8 {
  %x = graph.input "x" : tensor<8xbf16>
  // CHECK: graph.map cast(%{{.*}}) : (tensor<8xbf16>) -> tensor<8xf32>
  // CHECK-NEXT: graph.reduce sum %{{.*}} : tensor<8xf32> -> tensor<f32>
  // CHECK-NEXT: graph.map cast(%{{.*}}) : (tensor<f32>) -> tensor<bf16>
  %sum = graph.reduce sum %x [0] : tensor<8xbf16> -> tensor<bf16>
}

// -----

// Five positions, two apart, of three taps each reach 11 elements: one of padding, and the input.
// CHECK-LABEL: graph.program "train"
graph.program "train" batch 8 {
  %x = graph.input "x" : tensor<8x3x10xf32>
  %w = graph.input "w" : tensor<4x3x3xf32>
  // CHECK: graph.pad %{{.*}} at [0, 0, 0, 1] {{.*}} -> tensor<8x1x3x11xf32>
  // CHECK: kernel.window %{{.*}} along [0, 1, 2, 3, 3] by [1, 1, 1, 1, 2] {{.*}} -> tensor<8x1x3x3x5xf32>
  // CHECK-NEXT: graph.dot {{.*}} contract [2, 3] x [2, 3]
  // CHECK-NOT: graph.convolve
  %y = graph.convolve output from %x, %w strides [2] padding [1] dilations [1] groups 1
      : (tensor<8x3x10xf32>, tensor<4x3x3xf32>) -> tensor<8x4x5xf32>
}

// -----

// CHECK-LABEL: graph.program "train"
graph.program "train" batch 8 {
  %x = graph.input "x" : tensor<8xf32>
  // CHECK: graph.pad %{{.*}} at [1]
  // CHECK: graph.pad %{{.*}} at [2]
  // CHECK: graph.pad %{{.*}} at [4]
  // CHECK-NOT: graph.pad
  %sums = graph.cumsum %x dim 0 : tensor<8xf32>
  // Eight elements take 1 + 2 + 3 exchanges.
  // CHECK-COUNT-6: graph.map xor
  // CHECK-NOT: graph.map xor
  %order = graph.argsort %x : tensor<8xf32> -> tensor<8xi64>
}

// -----

// Of two products of 128 FLOPs, the one that tensor cores can take stays.
// CHECK-LABEL: graph.program "tiny"
// CHECK-COUNT-2: graph.dot
// TINY-LABEL: graph.program "tiny"
// TINY-NOT: graph.dot
// TINY: graph.reduce sum
// TINY: graph.dot {{.*}}bf16
graph.program "tiny" kind evaluate batch 4 {
  %x = graph.input "x" : tensor<4x4xf32>
  %y = graph.dot %x, %x batch [] x [] contract [1] x [0] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %h = graph.map cast(%y) : (tensor<4x4xf32>) -> tensor<4x4xbf16>
  %z = graph.dot %h, %h batch [] x [] contract [1] x [0] : (tensor<4x4xbf16>, tensor<4x4xbf16>) -> tensor<4x4xf32>
  graph.output "z", %z : tensor<4x4xf32>
}

// -----

// A random key becomes a constant that kernels load, so that all draws can share their kernels.
// CHECK-LABEL: graph.program "train"
graph.program "train" batch 0 {
  // CHECK: graph.constant loaded dense<-7> : tensor<i64>
  %key = graph.key -7
}
