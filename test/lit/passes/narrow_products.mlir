// RUN: dtc-opt %s --narrow-products --simplify | FileCheck %s

graph.program "train" batch 4 {
  // CHECK: %[[X:.*]] = graph.input "x"
  // CHECK: %[[W:.*]] = graph.input "w"
  %x = graph.input "x" : tensor<4x3xf32>
  %w = graph.input "w" : tensor<4x2xbf16>

  // The narrowing rises above the view, and the widening sinks below the other.
  // CHECK: %[[NARROW:.*]] = graph.map cast(%[[X]])
  // CHECK: %[[A:.*]] = graph.transpose %[[NARROW]]
  // CHECK: %[[B:.*]] = graph.transpose %[[W]]
  // CHECK: graph.dot %[[A]], %[[B]] {{.*}} (tensor<3x4xbf16>, tensor<2x4xbf16>) -> tensor<3x2xf32>
  %xt = graph.transpose %x [1, 0] : tensor<4x3xf32> -> tensor<3x4xf32>
  %narrow = graph.map cast(%xt) : (tensor<3x4xf32>) -> tensor<3x4xbf16>
  %a = graph.map cast(%narrow) : (tensor<3x4xbf16>) -> tensor<3x4xf32>
  %wide = graph.map cast(%w) : (tensor<4x2xbf16>) -> tensor<4x2xf32>
  %b = graph.transpose %wide [1, 0] : tensor<4x2xf32> -> tensor<2x4xf32>
  %y = graph.dot %a, %b batch [] x [] contract [1] x [1]
      : (tensor<3x4xf32>, tensor<2x4xf32>) -> tensor<3x2xf32>
  graph.output "y", %y : tensor<3x2xf32>

  // One operand that was never rounded keeps the product in f32.
  // CHECK: graph.dot {{.*}} (tensor<4x3xf32>, tensor<4x2xf32>) -> tensor<3x2xf32>
  %z = graph.dot %x, %wide batch [] x [] contract [0] x [0]
      : (tensor<4x3xf32>, tensor<4x2xf32>) -> tensor<3x2xf32>
  graph.output "z", %z : tensor<3x2xf32>
}
