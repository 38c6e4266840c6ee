// RUN: dtc-opt %s --split-input-file --join-products | FileCheck %s

// The gradients are stacked anyway, last first, so the other operands follow that order.
// CHECK-LABEL: graph.program
// CHECK: %[[H2:.*]] = graph.input "h2"
// CHECK: %[[G:.*]] = graph.concat {{.*}} dim 1 {{.*}} -> tensor<2x3x8xf32>
// CHECK: %[[FIRST:.*]] = graph.reshape %[[H2]]
// CHECK: %[[H:.*]] = graph.concat %[[FIRST]], {{.*}} dim 1 {{.*}} -> tensor<2x3x6xf32>
// CHECK: %[[W:.*]] = graph.dot %[[G]], %[[H]] batch [] x [] contract [0, 1] x [0, 1]
// CHECK: graph.output "w", %[[W]]
// CHECK: %[[B:.*]] = graph.reduce sum %[[G]] [0, 1]
// CHECK: graph.output "b", %[[B]]
// CHECK-NEXT: graph.output "all", %[[G]]
graph.program "train" batch 2 {
  %g0 = graph.input "g0" : tensor<2x8xf32>
  %h0 = graph.input "h0" : tensor<2x6xf32>
  %g1 = graph.input "g1" : tensor<2x8xf32>
  %h1 = graph.input "h1" : tensor<2x6xf32>
  %g2 = graph.input "g2" : tensor<2x8xf32>
  %h2 = graph.input "h2" : tensor<2x6xf32>
  %w0 = graph.dot %g0, %h0 batch [] x [] contract [0] x [0]
      : (tensor<2x8xf32>, tensor<2x6xf32>) -> tensor<8x6xf32>
  %w1 = graph.dot %g1, %h1 batch [] x [] contract [0] x [0]
      : (tensor<2x8xf32>, tensor<2x6xf32>) -> tensor<8x6xf32>
  %w2 = graph.dot %g2, %h2 batch [] x [] contract [0] x [0]
      : (tensor<2x8xf32>, tensor<2x6xf32>) -> tensor<8x6xf32>
  %w01 = graph.map add(%w0, %w1) : tensor<8x6xf32>
  %w = graph.map add(%w01, %w2) : tensor<8x6xf32>
  graph.output "w", %w : tensor<8x6xf32>
  %b0 = graph.reduce sum %g0 [0] : tensor<2x8xf32> -> tensor<8xf32>
  %b1 = graph.reduce sum %g1 [0] : tensor<2x8xf32> -> tensor<8xf32>
  %b2 = graph.reduce sum %g2 [0] : tensor<2x8xf32> -> tensor<8xf32>
  %b01 = graph.map add(%b0, %b1) : tensor<8xf32>
  %b = graph.map add(%b01, %b2) : tensor<8xf32>
  graph.output "b", %b : tensor<8xf32>
  %p0 = graph.reshape %g0 : tensor<2x8xf32> -> tensor<2x1x8xf32>
  %p1 = graph.reshape %g1 : tensor<2x8xf32> -> tensor<2x1x8xf32>
  %p2 = graph.reshape %g2 : tensor<2x8xf32> -> tensor<2x1x8xf32>
  %all = graph.concat %p2, %p1, %p0 dim 1
      : (tensor<2x1x8xf32>, tensor<2x1x8xf32>, tensor<2x1x8xf32>) -> tensor<2x3x8xf32>
  graph.output "all", %all : tensor<2x3x8xf32>
}

// -----

// Copying the operands would cost more than adding up the results.
// CHECK-LABEL: graph.program
// CHECK-NOT: graph.concat
graph.program "train" batch 4 {
  %g0 = graph.input "g0" : tensor<4x8xf32>
  %h0 = graph.input "h0" : tensor<4x6xf32>
  %g1 = graph.input "g1" : tensor<4x8xf32>
  %h1 = graph.input "h1" : tensor<4x6xf32>
  %g2 = graph.input "g2" : tensor<4x8xf32>
  %h2 = graph.input "h2" : tensor<4x6xf32>
  %w0 = graph.dot %g0, %h0 batch [] x [] contract [0] x [0]
      : (tensor<4x8xf32>, tensor<4x6xf32>) -> tensor<8x6xf32>
  %w1 = graph.dot %g1, %h1 batch [] x [] contract [0] x [0]
      : (tensor<4x8xf32>, tensor<4x6xf32>) -> tensor<8x6xf32>
  %w2 = graph.dot %g2, %h2 batch [] x [] contract [0] x [0]
      : (tensor<4x8xf32>, tensor<4x6xf32>) -> tensor<8x6xf32>
  %w01 = graph.map add(%w0, %w1) : tensor<8x6xf32>
  %w = graph.map add(%w01, %w2) : tensor<8x6xf32>
  graph.output "w", %w : tensor<8x6xf32>
}

// -----

// The last term belongs to another recomputed block.
// CHECK-LABEL: graph.program
// CHECK-NOT: graph.concat
graph.program "train" batch 2 {
  %g0 = graph.input "g0" : tensor<2x8xf32>
  %h0 = graph.input "h0" : tensor<2x6xf32>
  %g1 = graph.input "g1" : tensor<2x8xf32>
  %h1 = graph.input "h1" : tensor<2x6xf32>
  %g2 = graph.input "g2" : tensor<2x8xf32>
  %h2 = graph.input "h2" : tensor<2x6xf32>
  %w0 = graph.dot %g0, %h0 batch [] x [] contract [0] x [0]
      : (tensor<2x8xf32>, tensor<2x6xf32>) -> tensor<8x6xf32>
  %w1 = graph.dot %g1, %h1 batch [] x [] contract [0] x [0]
      : (tensor<2x8xf32>, tensor<2x6xf32>) -> tensor<8x6xf32>
  %again = graph.barrier %h2 tag 0 : tensor<2x6xf32>
  %w2 = graph.dot %g2, %again batch [] x [] contract [0] x [0]
      : (tensor<2x8xf32>, tensor<2x6xf32>) -> tensor<8x6xf32>
  %w01 = graph.map add(%w0, %w1) : tensor<8x6xf32>
  %w = graph.map add(%w01, %w2) : tensor<8x6xf32>
  graph.output "w", %w : tensor<8x6xf32>
}
