// RUN: dtc-opt %s --split-input-file --fission-scans --unroll-scans | FileCheck %s

// A sum over the rows that no later step needs leaves the scan, which then stays.
// CHECK-LABEL: graph.program "train"
// CHECK: %[[HS:.*]]:2 = graph.scan 3 {{.*}} carried 1 sliced 0
// CHECK-NOT: graph.reduce
// CHECK: graph.yield
// CHECK: %[[SUMS:.*]] = graph.reduce sum %[[HS]]#1 [1] : tensor<3x4xf32> -> tensor<3xf32>
// CHECK: graph.reduce sum %[[SUMS]] [0]
graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %last, %loss = graph.scan 3 (%x, %zero) carried 2 sliced 0
      : (tensor<4xf32>, tensor<f32>) -> (tensor<4xf32>, tensor<f32>) {
    %h = graph.argument 0 : tensor<4xf32>
    %total = graph.argument 1 : tensor<f32>
    %next = graph.map tanh(%h) : tensor<4xf32>
    %sum = graph.reduce sum %next [0] : tensor<4xf32> -> tensor<f32>
    %more = graph.map add(%total, %sum) : tensor<f32>
    graph.yield %next, %more : tensor<4xf32>, tensor<f32>
  }
  graph.output "loss", %loss : tensor<f32>
}

// -----

// Here the next step needs it.
// CHECK-LABEL: graph.program "train"
// CHECK-NOT: graph.scan
// CHECK-COUNT-3: graph.reduce sum %{{.*}} [0] : tensor<4xf32>
graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  %last = graph.scan 3 (%x) carried 1 sliced 0 : (tensor<4xf32>) -> tensor<4xf32> {
    %h = graph.argument 0 : tensor<4xf32>
    %sum = graph.reduce sum %h [0] : tensor<4xf32> -> tensor<f32>
    %sums = graph.broadcast %sum [] : tensor<f32> -> tensor<4xf32>
    %next = graph.map div(%h, %sums) : tensor<4xf32>
    graph.yield %next : tensor<4xf32>
  }
  graph.output "last", %last : tensor<4xf32>
}
