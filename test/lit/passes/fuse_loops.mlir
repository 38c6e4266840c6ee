// RUN: dtc-opt %s --split-input-file --fuse-loops | FileCheck %s

// Softmax is one kernel, which stores nothing but its result.
// CHECK: kernel.loops @[[SOFTMAX:.*]] parallel [6] sequential [4] inputs 1 {
// CHECK-NEXT: ^bb0(%in0: memref<?xf32>, %out0: memref<?xf32>):
// CHECK-NEXT: kernel.load %in0 at 0 by [4, 1]
// CHECK-NEXT: kernel.reduce max
// CHECK-NEXT: kernel.apply sub
// CHECK-NEXT: kernel.apply exp
// CHECK-NEXT: kernel.reduce sum
// CHECK-NEXT: kernel.apply div
// CHECK-NEXT: kernel.store %{{.*}}, %out0 at 0 by [4, 1]
graph.program "train" batch 2 {
  // CHECK: graph.input
  // CHECK-NEXT: kernel.call @[[SOFTMAX]](%{{.*}}) extents [6]
  // CHECK-NEXT: graph.output
  %x = graph.input "x" : tensor<2x3x4xf32>
  %top = graph.reduce max %x [2] : tensor<2x3x4xf32> -> tensor<2x3xf32>
  %tops = graph.broadcast %top [0, 1] : tensor<2x3xf32> -> tensor<2x3x4xf32>
  %shifted = graph.map sub(%x, %tops) : tensor<2x3x4xf32>
  %e = graph.map exp(%shifted) : tensor<2x3x4xf32>
  %sum = graph.reduce sum %e [2] : tensor<2x3x4xf32> -> tensor<2x3xf32>
  %sums = graph.broadcast %sum [0, 1] : tensor<2x3xf32> -> tensor<2x3x4xf32>
  %p = graph.map div(%e, %sums) : tensor<2x3x4xf32>
  graph.output "p", %p : tensor<2x3x4xf32>
}

// -----

// A reshape between views cuts the loop where it must, and needs no division.
// CHECK: kernel.loops @{{.*}} parallel [3, 2] sequential [] inputs 1 {
// CHECK: kernel.load %in0 at 0 by [1, 3]
// CHECK-NEXT: kernel.store %{{.*}}, %out0 at 0 by [2, 1]
graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<6xf32>
  %matrix = graph.reshape %x : tensor<6xf32> -> tensor<2x3xf32>
  %turned = graph.transpose %matrix [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %y = graph.reshape %turned : tensor<3x2xf32> -> tensor<6xf32>
  graph.output "y", %y : tensor<6xf32>
}

// -----

// Scalar arithmetic happens once. Nothing crosses a barrier, and both sides share one flat kernel.
// CHECK: kernel.loops @[[ROOT:.*]] parallel [] sequential []
// CHECK: kernel.loops @[[SCALE:.*]] parallel [0] sequential []
// CHECK-NOT: kernel.loops
graph.program "train" batch 8 {
  // CHECK: kernel.call @[[ROOT]]
  // CHECK-NEXT: kernel.call @[[SCALE]]
  // CHECK-NEXT: graph.barrier
  // CHECK-NEXT: kernel.call @[[SCALE]]
  %x = graph.input "x" : tensor<8xf64>
  %rate = graph.scalar "rate" : tensor<f64>
  %root = graph.map sqrt(%rate) : tensor<f64>
  %roots = graph.broadcast %root [] : tensor<f64> -> tensor<8xf64>
  %y = graph.map mul(%x, %roots) : tensor<8xf64>
  %same = graph.barrier %y tag 1 : tensor<8xf64>
  %z = graph.map mul(%same, %roots) : tensor<8xf64>
  graph.output "z", %z : tensor<8xf64>
}

// -----

#backward = #graph.origin<backward>

// The backward pass negates x again instead of keeping the result. It keeps the sum, which would
// otherwise keep two tensors alive.
graph.program "train" batch 8 {
  // CHECK: %[[X:.*]] = graph.input "x"
  %x = graph.input "x" : tensor<8xf32>
  %y = graph.input "y" : tensor<8xf32>
  %minus = graph.map neg(%x) : tensor<8xf32>
  // CHECK: %[[SUM:.*]] = kernel.call {{.*}} -> tensor<8xf32>
  %sum = graph.map add(%minus, %y) : tensor<8xf32>
  // CHECK-NEXT: kernel.call @{{.*}}(%[[X]], %[[SUM]])
  %g = graph.map mul(%minus, %sum) {graph.origin = #backward} : tensor<8xf32>
  graph.output "g", %g : tensor<8xf32>
}

// -----

// A pad is a masked load.
// CHECK: %[[INSIDE:.*]] = kernel.apply and
// CHECK-NEXT: kernel.load %in0 at -1 by [1] if %[[INSIDE]]
graph.program "train" batch 8 {
  %x = graph.input "x" : tensor<8xf32>
  %y = graph.pad %x at [1] by [1] : tensor<8xf32> -> tensor<10xf32>
  graph.output "y", %y : tensor<10xf32>
}
