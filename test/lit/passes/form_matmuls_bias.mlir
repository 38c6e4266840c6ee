// RUN: dtc-opt %s --split-input-file --set-target=name=cuda --form-matmuls=tf32 | FileCheck %s

// CHECK: kernel.matmul @[[LINEAR:.*]] f32 batch [] m 4 n 4 k 4 {{.*}} bias tf32
graph.program "train" batch 4 {
  // CHECK: %[[X:.*]] = graph.input "x"
  // CHECK: %[[BIAS:.*]] = graph.input "bias"
  %x = graph.input "x" : tensor<4x4xf32>
  %product = graph.dot %x, %x batch [] x [] contract [1] x [0] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %split = graph.reshape %product : tensor<4x4xf32> -> tensor<2x2x4xf32>
  %bias = graph.input "bias" : tensor<4xf32>
  %rows = graph.broadcast %bias [2] : tensor<4xf32> -> tensor<2x2x4xf32>
  // CHECK: %[[Y:.*]] = kernel.call @[[LINEAR]](%[[X]], %[[X]], %[[BIAS]])
  // CHECK-NEXT: graph.output "y", %[[Y]]
  %y = graph.map add(%rows, %split) : tensor<2x2x4xf32>
  graph.output "y", %y : tensor<2x2x4xf32>
}

// -----

// CHECK: kernel.matmul {{.*}} c [0, 4, 1] tf32
// CHECK-NOT: kernel.matmul
graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x4xf32>
  %bias = graph.input "bias" : tensor<4xf32>
  // The kernel that follows adds this one on its way.
  %first = graph.dot %x, %x batch [] x [] contract [1] x [0] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %rows = graph.broadcast %bias [1] : tensor<4xf32> -> tensor<4x4xf32>
  %y = graph.map add(%first, %rows) : tensor<4x4xf32>
  %z = graph.map tanh(%y) : tensor<4x4xf32>
  // This one has a value for each row.
  %second = graph.dot %z, %x batch [] x [] contract [1] x [0] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %columns = graph.broadcast %bias [0] : tensor<4xf32> -> tensor<4x4xf32>
  %w = graph.map add(%second, %columns) : tensor<4x4xf32>
  graph.output "w", %w : tensor<4x4xf32>
}
