// RUN: dtc-opt %s --find-experts | FileCheck %s

// The stack's index is dimension 1, which a view moves to the front.
// CHECK: graph.state @stack {{.*}} {dist.pins = {expert = 1 : i64}}
graph.state @stack parameter : tensor<3x4x5xf32>
// The router's output has that index, but its input does not.
// CHECK: graph.state @router parameter : tensor<4x3xf32>{{$}}
graph.state @router parameter : tensor<4x3xf32>

graph.program "train" batch 2 {
  %stack = graph.read @stack : tensor<3x4x5xf32>
  %router = graph.read @router : tensor<4x3xf32>
  %x = graph.input "x" : tensor<2x3xf32>
  %gates = graph.dot %x, %router batch [] x [] contract [1] x [1] : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
  %queues = graph.dot %gates, %x batch [0] x [0] contract [] x [] : (tensor<2x4xf32>, tensor<2x3xf32>) -> tensor<2x4x3xf32>
  %weights = graph.transpose %stack [1, 0, 2] : tensor<3x4x5xf32> -> tensor<4x3x5xf32>
  %y = graph.dot %queues, %weights batch [1] x [0] contract [2] x [1] : (tensor<2x4x3xf32>, tensor<4x3x5xf32>) -> tensor<4x2x5xf32>
}
