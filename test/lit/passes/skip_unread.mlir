// RUN: dtc-opt %s --split-input-file --skip-unread | FileCheck %s

// Only position 2 of 5 is read, which is every fifth row of the folded product.
// CHECK-LABEL: graph.program
// CHECK: %[[APART:.*]] = graph.reshape %{{.*}} : tensor<15x4xf32> -> tensor<3x5x4xf32>
// CHECK: graph.slice %[[APART]] from [0, 2, 0] {{.*}} -> tensor<3x1x4xf32>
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

// -----

// Each row reads a token of its own. Only that one asks, and it still sees no later key.
// CHECK-LABEL: graph.program
// CHECK: %[[LAST:.*]] = graph.input "last"
// CHECK: %[[X:.*]] = graph.read @x
// CHECK: %[[PICKED:.*]] = graph.gather %[[X]]{{.*}} batch 1 {{.*}} -> tensor<2x1x4xf32>
// CHECK: %[[Q:.*]] = graph.dot %[[PICKED]], {{.*}} -> tensor<2x1x4xf32>
// CHECK: %[[AT:.*]] = graph.gather {{.*}} -> tensor<2x1xi64>
// CHECK: graph.attention %[[Q]], %[[X]], %[[X]] positions %[[AT]], %{{.*}} scale 5.000000e-01 right 0
// CHECK: %[[Y:.*]] = graph.reshape {{.*}} tensor<2x1x4xf32> -> tensor<2x4xf32>
// CHECK: graph.output "y", %[[Y]]
graph.state @x parameter : tensor<2x8x4xf32>
graph.program "train" batch 2 {
  %x = graph.read @x : tensor<2x8x4xf32>
  %w = graph.iota : tensor<4x4xi64>
  %f = graph.map cast(%w) : (tensor<4x4xi64>) -> tensor<4x4xf32>
  %q = graph.dot %x, %f batch [] x [] contract [2] x [1]
      : (tensor<2x8x4xf32>, tensor<4x4xf32>) -> tensor<2x8x4xf32>
  %mixed, %statistics = graph.attention %q, %x, %x scale 0.5 right 0
      : (tensor<2x8x4xf32>, tensor<2x8x4xf32>, tensor<2x8x4xf32>)
      -> (tensor<2x8x4xf32>, tensor<2x8x2xf32>)
  %last = graph.input "last" : tensor<2xi64>
  %y = graph.gather %mixed[%last] batch 1 : (tensor<2x8x4xf32>, tensor<2xi64>) -> tensor<2x4xf32>
  graph.output "y", %y : tensor<2x4xf32>
}
