// RUN: dtc-opt %s --set-target=name=cuda --hoist-conditions | FileCheck %s

kernel.matmul @product f32 batch [] m 4 n 4 k 4 a [0, 4, 1] b [0, 4, 1] c [0, 4, 1]

// The limit needs only the labels, so it overtakes the product.
// CHECK-LABEL: graph.program "train"
// CHECK-NEXT: %[[LABELS:.*]] = graph.input "labels"
// CHECK-NEXT: %[[LIMIT:.*]] = dist.collective all_reduce max {{.*}}(%[[LABELS]])
// CHECK: kernel.call @product
// CHECK-NEXT: graph.loop 4 (%{{.*}}, %[[LIMIT]])
graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x4xf32>
  %labels = graph.input "labels" : tensor<i64>
  %h = kernel.call @product(%x, %x) extents [1] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<8x8xf32>
  %limit = dist.collective all_reduce max <"data" = 2> (%labels) : (tensor<i64>) -> tensor<i64>
  %y = graph.loop 4 (%h, %limit) carried 1 limited : (tensor<8x8xf32>, tensor<i64>) -> tensor<8x8xf32> {
    %same = graph.argument 0 : tensor<8x8xf32>
    graph.yield %same : tensor<8x8xf32>
  }
  graph.output "y", %y : tensor<8x8xf32>
}

// Before fusion, a barrier follows the predicate. The second one needs a product, and stays.
// CHECK-LABEL: graph.program "evaluate"
// CHECK-NEXT: %[[STEP:.*]] = graph.input "step"
// CHECK-NEXT: %[[DUE:.*]] = graph.map lt(%[[STEP]], %[[STEP]])
// CHECK-NEXT: %[[EARLY:.*]] = graph.barrier %[[DUE]]
// CHECK: kernel.call @product
// CHECK-NEXT: graph.if %[[EARLY]]
// CHECK: kernel.call @product
// CHECK-NEXT: graph.reduce
// CHECK-NEXT: %[[LATE:.*]] = graph.map lt
// CHECK-NEXT: graph.if %[[LATE]]
graph.program "evaluate" batch 4 {
  %x = graph.input "x" : tensor<4x4xf32>
  %step = graph.input "step" : tensor<f32>
  %h = kernel.call @product(%x, %x) extents [1] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %due = graph.map lt(%step, %step) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %y = graph.if %due (%h) carried 1 : (tensor<4x4xf32>) -> tensor<4x4xf32> {
    %same = graph.argument 0 : tensor<4x4xf32>
    graph.yield %same : tensor<4x4xf32>
  }
  %g = kernel.call @product(%x, %x) extents [1] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %total = graph.reduce sum %g [0, 1] : tensor<4x4xf32> -> tensor<f32>
  %small = graph.map lt(%total, %step) : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %z = graph.if %small (%y) carried 1 : (tensor<4x4xf32>) -> tensor<4x4xf32> {
    %same = graph.argument 0 : tensor<4x4xf32>
    graph.yield %same : tensor<4x4xf32>
  }
  graph.output "z", %z : tensor<4x4xf32>
}
