// RUN: dtc-opt %s --split-input-file --hoist-products | FileCheck %s

// CHECK-LABEL: graph.program
// CHECK: %[[X:.*]] = graph.input "x"
// CHECK: %[[ALL:.*]] = graph.dot %[[X]], {{.*}} contract [2] x [1] {{.*}} -> tensor<3x2x3xf32>
// CHECK: graph.slice %[[ALL]] from [0, 0, 0]
// CHECK-NOT: graph.dot
// CHECK: graph.slice %[[ALL]] from [0, 1, 0]
// CHECK-NOT: graph.dot
graph.program "train" batch 3 {
  %x = graph.input "x" : tensor<3x2x4xf32>
  %w = graph.input "w" : tensor<3x4xf32>
  %s0 = graph.slice %x from [0, 0, 0] by [1, 1, 1] : tensor<3x2x4xf32> -> tensor<3x1x4xf32>
  %x0 = graph.reshape %s0 : tensor<3x1x4xf32> -> tensor<3x4xf32>
  %y0 = graph.dot %x0, %w batch [] x [] contract [1] x [1]
      : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3x3xf32>
  %s1 = graph.slice %x from [0, 1, 0] by [1, 1, 1] : tensor<3x2x4xf32> -> tensor<3x1x4xf32>
  %x1 = graph.reshape %s1 : tensor<3x1x4xf32> -> tensor<3x4xf32>
  %y1 = graph.dot %x1, %w batch [] x [] contract [1] x [1]
      : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3x3xf32>
  graph.output "y0", %y0 : tensor<3x3xf32>
  graph.output "y1", %y1 : tensor<3x3xf32>
}

// -----

// Half of the product would be wasted.
// CHECK-LABEL: graph.program
// CHECK: graph.dot {{.*}} -> tensor<3x1x3xf32>
graph.program "train" batch 3 {
  %x = graph.input "x" : tensor<3x2x4xf32>
  %w = graph.input "w" : tensor<3x4xf32>
  %x0 = graph.slice %x from [0, 0, 0] by [1, 1, 1] : tensor<3x2x4xf32> -> tensor<3x1x4xf32>
  %y0 = graph.dot %x0, %w batch [] x [] contract [2] x [1]
      : (tensor<3x1x4xf32>, tensor<3x4xf32>) -> tensor<3x1x3xf32>
  graph.output "y0", %y0 : tensor<3x1x3xf32>
}
