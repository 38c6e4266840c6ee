// RUN: dtc-opt %s --schedule | FileCheck %s

graph.state @w parameter : tensor<8xf32>

// CHECK-LABEL: graph.program "train"
graph.program "train" batch 8 {
  %w = graph.read @w : tensor<8xf32>
  %x = graph.input "x" : tensor<8x8xf32>
  %big = graph.broadcast %w [0] : tensor<8xf32> -> tensor<8x8xf32>
  %y = graph.input "y" : tensor<8x8xf32>
  %z = graph.map add(%y, %big) : tensor<8x8xf32>
  %late = graph.broadcast %w [1] : tensor<8xf32> -> tensor<8x8xf32>
  %sum = graph.reduce sum %x [0] : tensor<8x8xf32> -> tensor<8xf32>
  %new = graph.reduce max %z [0] : tensor<8x8xf32> -> tensor<8xf32>
  graph.write @w, %new : tensor<8xf32>
  graph.output "late", %late : tensor<8x8xf32>
  graph.output "sum", %sum : tensor<8xf32>

  // The sum frees x, so it goes first. A broadcast waits for its user, but never until the state
  // that it reads has been replaced.
  // CHECK: graph.reduce sum
  // CHECK-NEXT: graph.broadcast %{{.*}} [0]
  // CHECK-NEXT: graph.map add
  // CHECK-NEXT: graph.broadcast %{{.*}} [1]
  // CHECK-NEXT: graph.reduce max
}
