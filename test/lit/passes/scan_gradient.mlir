// RUN: dtc-opt %s --autodiff --simplify | FileCheck %s --check-prefix=GRADIENT
// RUN: dtc-opt %s --fission-scans --autodiff --fission-scans --simplify | FileCheck %s

graph.state @w parameter trainable : tensor<3x3xf32>
graph.state @u parameter trainable : tensor<3x3xf32>

// The backward scan runs the other way, and sums the gradients of the two weights.
// GRADIENT: graph.scan 5 ({{.*}}) carried 1 sliced 1
// GRADIENT: graph.scan 5 reverse ({{.*}}) carried 3

// After fission each scan keeps one product. The forward one stacks nothing but its output.
// CHECK: %[[XU:.*]] = graph.dot {{.*}} -> tensor<5x2x3xf32>
// CHECK: graph.scan 5 (%{{.*}}, %[[XU]], %{{.*}}) carried 1 sliced 1 {{.*}} -> (tensor<2x3xf32>, tensor<5x2x3xf32>)
// CHECK-COUNT-1: graph.dot
// CHECK-NOT: graph.dot
// CHECK: %[[BACK:.*]]:2 = graph.scan 5 reverse ({{.*}}) carried 1
// CHECK-COUNT-1: graph.dot
// CHECK-NOT: graph.dot
// CHECK: graph.yield
// CHECK-COUNT-2: graph.dot {{.*}}%[[BACK]]#1{{.*}} contract [0, 1] x [0, 1]
graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<2x5x3xf32>
  %xs = graph.transpose %x [1, 0, 2] : tensor<2x5x3xf32> -> tensor<5x2x3xf32>
  %first = graph.input "first" : tensor<2x3xf32>
  %w = graph.read @w : tensor<3x3xf32>
  %u = graph.read @u : tensor<3x3xf32>
  %last, %ys = graph.scan 5 (%first, %xs, %w, %u) carried 1 sliced 1
      : (tensor<2x3xf32>, tensor<5x2x3xf32>, tensor<3x3xf32>, tensor<3x3xf32>)
      -> (tensor<2x3xf32>, tensor<5x2x3xf32>) {
    %h = graph.argument 0 : tensor<2x3xf32>
    %now = graph.argument 1 : tensor<2x3xf32>
    %w1 = graph.argument 2 : tensor<3x3xf32>
    %u1 = graph.argument 3 : tensor<3x3xf32>
    %hw = graph.dot %h, %w1 batch [] x [] contract [1] x [1] : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<2x3xf32>
    %xu = graph.dot %now, %u1 batch [] x [] contract [1] x [1] : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<2x3xf32>
    %z = graph.map add(%hw, %xu) : tensor<2x3xf32>
    %next = graph.map tanh(%z) : tensor<2x3xf32>
    graph.yield %next, %next : tensor<2x3xf32>, tensor<2x3xf32>
  }
  %loss = graph.reduce sum %ys [0, 1, 2] : tensor<5x2x3xf32> -> tensor<f32>
  %dw, %du = graph.gradient %loss wrt %w, %u
      : (tensor<f32>, tensor<3x3xf32>, tensor<3x3xf32>) -> (tensor<3x3xf32>, tensor<3x3xf32>)
  graph.write @w, %dw : tensor<3x3xf32>
  graph.write @u, %du : tensor<3x3xf32>
}
