// RUN: dtc-opt %s --split-input-file --form-matmuls --verify-diagnostics | FileCheck %s

// Attention's scores: queries and keys are slices of one [2, 5, 3 * 4 heads * 8] tensor.
// CHECK: kernel.matmul @[[SCORES:.*]] f32 batch [2, 4] m 5 n 5 k 8
// CHECK-SAME: a [0, 480, 8, 96, 1] b [32, 480, 8, 1, 96] c [0, 100, 25, 5, 1]
graph.program "train" batch 2 {
  // CHECK: %[[ALL:.*]] = graph.input
  %all = graph.input "x" : tensor<2x5x96xf32>
  %heads = graph.reshape %all : tensor<2x5x96xf32> -> tensor<2x5x12x8xf32>
  %q = graph.slice %heads from [0, 0, 0, 0] by [1, 1, 1, 1] : tensor<2x5x12x8xf32> -> tensor<2x5x4x8xf32>
  %k = graph.slice %heads from [0, 0, 4, 0] by [1, 1, 1, 1] : tensor<2x5x12x8xf32> -> tensor<2x5x4x8xf32>
  // CHECK: kernel.call @[[SCORES]](%[[ALL]], %[[ALL]])
  %s = graph.dot %q, %k batch [0, 2] x [0, 2] contract [3] x [3]
      : (tensor<2x5x4x8xf32>, tensor<2x5x4x8xf32>) -> tensor<2x4x5x5xf32>
  graph.output "s", %s : tensor<2x4x5x5xf32>
}

// -----

// The result is written transposed, and equal products share a kernel.
// CHECK: kernel.matmul @[[PRODUCT:.*]] f32 batch [] m 2 n 4 k 3 a [0, 3, 1] b [0, 4, 1] c [0, 1, 2]
// CHECK-NOT: kernel.matmul
graph.program "train" batch 2 {
  %a = graph.input "a" : tensor<2x3xf32>
  %b = graph.input "b" : tensor<3x4xf32>
  // CHECK-COUNT-2: kernel.call @[[PRODUCT]]{{.*}} -> tensor<4x2xf32>
  // CHECK-NOT: graph.transpose
  %c = graph.dot %a, %b batch [] x [] contract [1] x [0] : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  %d = graph.dot %a, %b batch [] x [] contract [1] x [0] : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  %ct = graph.transpose %c [1, 0] : tensor<2x4xf32> -> tensor<4x2xf32>
  %dt = graph.transpose %d [1, 0] : tensor<2x4xf32> -> tensor<4x2xf32>
  graph.output "c", %ct : tensor<4x2xf32>
  graph.output "d", %dt : tensor<4x2xf32>
}

// -----

// No one stride steps through both contracted dimensions of a, so it is copied.
// CHECK: kernel.matmul @{{.*}} m 3 n 5 k 8 a [0, 8, 1] b [0, 5, 1]
graph.program "train" batch 2 {
  %a = graph.input "a" : tensor<2x3x4xf32>
  %b = graph.input "b" : tensor<2x4x5xf32>
  // CHECK: %[[COPY:.*]] = graph.transpose %{{.*}} [1, 0, 2]
  // CHECK-NEXT: kernel.call @{{.*}}(%[[COPY]],
  %c = graph.dot %a, %b batch [] x [] contract [0, 2] x [0, 1]
      : (tensor<2x3x4xf32>, tensor<2x4x5xf32>) -> tensor<3x5xf32>
  graph.output "c", %c : tensor<3x5xf32>
}

// -----

graph.program "train" batch 2 {
  %a = graph.input "a" : tensor<2xf32>
  // expected-error @+1 {{is no product of matrices; run expand-primitives first}}
  %c = graph.dot %a, %a batch [] x [] contract [0] x [0] : (tensor<2xf32>, tensor<2xf32>) -> tensor<f32>
}
