// RUN: dtc-opt %s --hoist-conditions | FileCheck %s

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

// This limit comes with a large result, so it stays behind the work that came before it.
// CHECK-LABEL: graph.program "evaluate"
// CHECK: kernel.call @product
// CHECK-NEXT: dist.collective all_reduce max
// CHECK-NEXT: graph.loop
graph.program "evaluate" batch 4 {
  %x = graph.input "x" : tensor<4x4xf32>
  %labels = graph.input "labels" : tensor<i64>
  %table = graph.input "table" : tensor<64xi64>
  %h = kernel.call @product(%x, %x) extents [1] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<8x8xf32>
  %both:2 = dist.collective all_reduce max <"data" = 2> (%labels, %table) : (tensor<i64>, tensor<64xi64>) -> (tensor<i64>, tensor<64xi64>)
  %y = graph.loop 4 (%h, %both#0) carried 1 limited : (tensor<8x8xf32>, tensor<i64>) -> tensor<8x8xf32> {
    %same = graph.argument 0 : tensor<8x8xf32>
    graph.yield %same : tensor<8x8xf32>
  }
  graph.output "y", %y : tensor<8x8xf32>
}
