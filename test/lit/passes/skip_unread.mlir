// RUN: dtc-opt %s --split-input-file --skip-unread | FileCheck %s

// Only position 2 of 5 is read, which is every fifth row of the folded product.
// CHECK-LABEL: graph.program
// CHECK: %[[APART:.*]] = graph.reshape %{{.*}} : tensor<15x4xf32> -> tensor<3x5x1x4xf32>
// CHECK: graph.slice %[[APART]] from [0, 2, 0, 0] {{.*}} -> tensor<3x1x1x4xf32>
// CHECK: graph.dot {{.*}} -> tensor<3x6xf32>
// CHECK: %[[Y:.*]] = graph.map tanh({{.*}}) : tensor<3x1x6xf32>
// CHECK: graph.slice %[[Y]] from [0, 0, 0]
graph.program "train" batch 15 {
  %x = graph.input "x" : tensor<15x4xf32>
  %w = graph.input "w" : tensor<15x4xf32>
  %some = graph.slice %w from [0, 0] by [1, 1] : tensor<15x4xf32> -> tensor<6x4xf32>
  %rows = graph.dot %x, %some batch [] x [] contract [1] x [1]
      : (tensor<15x4xf32>, tensor<6x4xf32>) -> tensor<15x6xf32>
  %tokens = graph.reshape %rows : tensor<15x6xf32> -> tensor<3x5x6xf32>
  %y = graph.map tanh(%tokens) : tensor<3x5x6xf32>
  %read = graph.slice %y from [0, 2, 0] by [1, 1, 1] : tensor<3x5x6xf32> -> tensor<3x1x6xf32>
  graph.output "y", %read : tensor<3x1x6xf32>
}

// -----

// Two slices keep all that lies between them.
// CHECK-LABEL: graph.program
// CHECK: %[[Y:.*]] = graph.dot {{.*}} -> tensor<3x8xf32>
// CHECK: graph.slice %[[Y]] from [0, 0]
// CHECK: graph.slice %[[Y]] from [2, 0]
graph.program "train" batch 8 {
  %x = graph.input "x" : tensor<8x4xf32>
  %y = graph.dot %x, %x batch [] x [] contract [1] x [1]
      : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<8x8xf32>
  %a = graph.slice %y from [3, 0] by [1, 1] : tensor<8x8xf32> -> tensor<1x8xf32>
  %b = graph.slice %y from [5, 0] by [1, 1] : tensor<8x8xf32> -> tensor<1x8xf32>
  graph.output "a", %a : tensor<1x8xf32>
  graph.output "b", %b : tensor<1x8xf32>
}

// -----

// Another user reads everything.
// CHECK-LABEL: graph.program
// CHECK: graph.dot {{.*}} -> tensor<8x8xf32>
graph.program "train" batch 8 {
  %x = graph.input "x" : tensor<8x4xf32>
  %y = graph.dot %x, %x batch [] x [] contract [1] x [1]
      : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<8x8xf32>
  %a = graph.slice %y from [3, 0] by [1, 1] : tensor<8x8xf32> -> tensor<1x8xf32>
  graph.output "a", %a : tensor<1x8xf32>
  graph.output "y", %y : tensor<8x8xf32>
}
